"""How the actual state changed between two times, or in one change set: by field, and with the lines of texts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from msgspec import UNSET, Struct

from driftline.collector.secrets.text_store import TextStore
from driftline.differ.compare.line_diff import line_diff
from driftline.schemas.actors import Actor, HostName, combine_actors
from driftline.schemas.keys import CONTENT, LINK, TYPE, Key, show_key
from driftline.schemas.times import Period
from driftline.schemas.values import holds_secret, show
from driftline.service.texts import documents_of
from driftline.statedir.names import StateDir
from driftline.store import rows
from driftline.store.key_search import selection
from driftline.store.reader import History
from driftline.system.excerpts import sides_of_diff, sum_of_diffs


class NetChange(Struct, frozen=True):
    """One key's net change, in the shape of `diff`'s JSON."""

    target: str
    key: str
    change: str
    #: For a text with a diff: the lines that were removed, and those that were added.
    before: str | None
    after: str | None
    sensitive: bool
    diff: str | None
    #: For a text: whether the changes of its fields, which are listed too, tell all that its program sees.
    by_field: bool
    change_sets: list[int]
    changed_by: Actor | None
    reasons: list[str]
    host: HostName = UNSET


class _Merged(NamedTuple):
    """The changes of one key that follow from each other."""

    target: str
    resource: str
    suffix: str
    before: str | None
    after: str | None
    by_field: bool
    diffs: list[str]
    change_sets: list[int | None]
    writers: list[str | None]
    reasons: list[str]
    is_chosen: bool
    is_resource_chosen: bool


def net_changes(
    history: History,
    targets: Sequence[str],
    pattern: str | None,
    period: Period,
    change_set: int | None = None,
    state: StateDir | None = None,
) -> list[NetChange]:
    """Without the `state` that keeps the texts, the diff of one that changed several times has no context."""

    @cache
    def texts_of(target: str) -> TextStore | None:
        return documents_of(state, target, history.layouts[target]) if state else None

    parameters = {"start": period.since, "end": period.until, "change_set": change_set, "is_fleet": history.is_fleet}
    found = map(_Merged._make, history.named("net_changes", **parameters, **selection(history, targets, pattern)).rows)
    return [
        change
        for (target, _), of_resource in groupby(found, lambda each: (each.target, each.resource))
        for change in _of_resource(history, _without_returns(of_resource), texts_of(target))
    ]


def _without_returns(merged: Iterable[_Merged]) -> list[_Merged]:
    """Leave out an element that was taken from a list and later put back in its place."""
    left: list[_Merged | None] = []
    removed: dict[tuple[str, str | None], int] = {}
    for each in merged:
        if each.before is None and (each.suffix, each.after) in removed:
            left[removed.pop((each.suffix, each.after))] = None
            continue
        if each.after is None and not holds_secret(each.before):
            removed[each.suffix, each.before] = len(left)
        left.append(each)
    return [each for each in left if each]


def _of_resource(history: History, merged: list[_Merged], texts: TextStore | None) -> Iterator[NetChange]:
    if not merged:
        return
    style = history.layouts[merged[0].target].style
    keys = [rows.key_of(style, each.resource, each.suffix) for each in merged]
    by_attribute = {key.attribute: each for key, each in zip(keys, merged, strict=True)}
    entry = by_attribute.get(TYPE)
    if entry and entry.is_resource_chosen and None in (entry.before, entry.after):
        key, content = Key(keys[0].resource), by_attribute.get(CONTENT)
        if link := by_attribute.get(LINK):
            before, after = (value and f"link to {show(value)}" for value in (link.before, link.after))
            entry = entry._replace(before=before, after=after)
        yield _net_change(history, key, entry, content and _diff(key, content, texts))
        return
    for key, each in zip(keys, merged, strict=True):
        if each.is_chosen:
            yield _net_change(history, key, each, _diff(key, each, texts) if key.attribute == CONTENT else None)


def _diff(key: Key, content: _Merged, texts: TextStore | None) -> str | None:
    # A version whose own diff is withheld may show a secret that another hides.
    is_withheld = len(content.diffs) < len(content.writers) and holds_secret(content.after or content.before)
    if texts and not is_withheld:
        before, after = (
            texts.text_of(key.resource, value) if value else "" for value in (content.before, content.after)
        )
        if diff := line_diff(before, after):
            return diff
    return sum_of_diffs(content.diffs) if content.diffs else None


def _net_change(history: History, key: Key, merged: _Merged, diff: str | None) -> NetChange:
    change = "changed"
    if merged.before is None:
        change = "added"
    elif merged.after is None:
        change = "removed"
    before, after = sides_of_diff(diff) if diff and key.attribute else (show(merged.before), show(merged.after))
    host, target = history.place(merged.target)
    return NetChange(
        target=target,
        key=show_key(history.layouts[merged.target].style, key),
        change=change,
        before=before,
        after=after,
        sensitive=holds_secret(merged.before) or holds_secret(merged.after),
        diff=diff,
        by_field=merged.by_field,
        change_sets=[number for number in dict.fromkeys(merged.change_sets) if number is not None],
        changed_by=combine_actors(map(rows.actor_from, merged.writers)),
        reasons=list(dict.fromkeys(merged.reasons)),
        host=host,
    )
