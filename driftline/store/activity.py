"""Query who did what: change sets, what became of them, and decisions."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from driftline.schemas.actors import ChangeSet, ChangeSetSummary, Decision, FileDiff, ValueChange
from driftline.schemas.times import Period, from_datetime
from driftline.store.reader import History
from driftline.system.excerpts import sides_of_diff

#: A page has at most this many decisions, unless it has more change sets.
MAX_DECISIONS = 500

_Placed = TypeVar("_Placed", ChangeSet, Decision)


class Search(NamedTuple):
    """What to look for. An empty text matches everything."""

    period: Period = Period()
    #: A user, a field manager or a program.
    by: str = ""
    #: A part of the reason.
    reason: str = ""
    #: A regular expression for any key, name or reason.
    expression: str = ""
    change_set: int | None = None

    def parameters(self) -> dict[str, object]:
        texts = {"by": self.by, "reason": self.reason, "search": self.expression}
        return {**self.period._asdict(), **texts, "change_set": self.change_set}


class Activity(NamedTuple):
    #: How many change sets match.
    total: int
    change_sets: list[ChangeSet]
    #: The decisions that lie among these change sets, so that each is on just one page.
    decisions: list[Decision]


def activity(history: History, targets: Sequence[str], search: Search, limit: int, offset: int = 0) -> Activity:
    """One page of the change sets and the decisions that match a search, newest first."""
    # The last change set of the page before says where this page's decisions begin.
    total, found = change_sets(history, targets, search, limit + min(offset, 1), max(0, offset - 1))
    if offset and len(found) < 2:
        return Activity(total or change_sets(history, targets, search, 1)[0], [], [])
    since, until = search.period
    if offset:
        until = from_datetime(found.pop(0).started_at) - 1
    if offset + limit < total:
        since = max(since, from_datetime(found[-1].started_at))
    parameters = search._replace(period=Period(since, until)).parameters()
    records = history.named("decisions", targets=list(targets), limit=max(limit, MAX_DECISIONS), **parameters).records()
    return Activity(total, found, [_placed(history, each) for each in msgspec.convert(records, list[Decision])])


def change_sets(
    history: History, targets: Sequence[str], search: Search, limit: int, offset: int = 0
) -> tuple[int, list[ChangeSet]]:
    """How many change sets match a search, and some of them."""
    found = history.named("change_sets", targets=list(targets), limit=limit, offset=offset, **search.parameters())
    records = found.records()
    if (counts := history.open_counts) is not None:
        records = [record | {"open": counts[record["target"], record["id"]]} for record in records]
    total = records[0]["total"] if records else 0
    return total, [_placed(history, each) for each in msgspec.convert(records, list[ChangeSet])]


def summaries(history: History, wanted: Sequence[ChangeSet], changes_each: int) -> list[ChangeSetSummary]:
    """Some change sets with their outcomes and their first changes."""
    names = _names_in(history, wanted)
    chosen = {"targets": names, "ids": [each.id for each in wanted]}
    outcomes = {(target, number): outcome for target, number, outcome in history.named("outcomes", **chosen).rows}
    changes: dict[tuple[str, int], list[ValueChange]] = {}
    counts: dict[tuple[str, int], int] = {}
    for target, number, key, suffix, before, after, diff, count in history.named(
        "first_changes", each=changes_each, **chosen
    ).rows:
        if diff and suffix:
            before, after = sides_of_diff(diff)
        changes.setdefault((target, number), []).append(ValueChange(key, before, after, diff))
        counts[target, number] = count
    found = []
    for name, each in zip(names, wanted, strict=True):
        outcome = "open" if each.open else outcomes.get((name, each.id), "no drift")
        if outcome == "open" and not each.open and history.has_ended(name):
            outcome = "unmanaged"
        if each.expected and outcome != "open":
            outcome = "expected"
        own = changes.get((name, each.id), [])
        count = counts.get((name, each.id), 0)
        found.append(ChangeSetSummary(**msgspec.structs.asdict(each), outcome=outcome, changes=own, change_count=count))
    return found


def with_diffs(history: History, summary: ChangeSetSummary, limit: int) -> ChangeSetSummary:
    (name,) = _names_in(history, [summary])
    found = history.named("diffs", target=name, id=summary.id, limit=limit).rows
    return replace(summary, diffs=[FileDiff(*row) for row in found])


def _names_in(history: History, wanted: Sequence[ChangeSet]) -> list[str]:
    """The target of each change set in a history. Each earlier history of a host has numbers of its own."""
    query = "SELECT DISTINCT target, id, started_at FROM store.change_sets WHERE id IN (SELECT unnest($ids::BIGINT[]))"
    stored = history.query(query, {"ids": [each.id for each in wanted]}).rows
    names = {(history.place(name), number, started_at): name for name, number, started_at in stored}
    return [names.get(((each.host, each.target), each.id, from_datetime(each.started_at)), "") for each in wanted]


def _placed(history: History, item: _Placed) -> _Placed:
    host, target = history.place(item.target)
    return replace(item, host=host, target=target)
