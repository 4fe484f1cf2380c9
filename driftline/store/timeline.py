"""Query what happened to keys over time: their events, their net changes and their change sets."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import starmap
from typing import TypeVar

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from driftline.schemas.actors import Actor, ChangeSet, HostName
from driftline.schemas.errors import DriftlineError, ParseError
from driftline.schemas.keys import Key
from driftline.schemas.patterns import pattern_for
from driftline.schemas.wording import counted
from driftline.store import rows
from driftline.store.reader import History
from driftline.system.durations import show_duration
from driftline.system.excerpts import near_difference

_VALUE_WIDTH = 40
_Placed = TypeVar("_Placed", "Event", ChangeSet)


class Event(Struct, frozen=True):
    """A change of value has `before` and `after`. An episode's event has `record`, `actual` and the rest."""

    time: datetime
    snapshot_id: int
    target: str
    key: str
    event: str
    before: str | None
    after: str | None
    episode_id: int | None
    kind: str | None
    record: str | None
    actual: str | None
    resolution: str | None
    returns: int | None
    age_seconds: float | None
    detection_delay_seconds: float | None
    change_set: int | None
    changed_by: Actor | None
    host: HostName = UNSET

    def in_words(self, show: Callable[[str | None], str]) -> str:
        return self._what(show) + (f", {self.changed_by.in_words()}" if self.changed_by else "")

    def _what(self, show: Callable[[str | None], str]) -> str:
        if self.kind is None:
            return " -> ".join(map(show, near_difference(self.before, self.after, _VALUE_WIDTH)))
        if self.event in ("closed", "settled"):
            return f"{self.resolution or 'no longer pending'} after {show_duration(self.age_seconds or 0)}"
        record, actual = near_difference(self.record, self.actual, _VALUE_WIDTH)
        words = f"{self.kind}: record {show(record)}, actual {show(actual)}"
        if self.event == "opened" and self.detection_delay_seconds is not None:
            words += f", seen after {show_duration(self.detection_delay_seconds)}"
        return words + (f", came back {counted(self.returns, 'time')}" if self.returns else "")


def _matching(history: History, targets: Sequence[str], text: str) -> dict[str, list[str]]:
    """The stored keys that a pattern matches, as the parameters of a query."""
    found: list[rows.Row] = []
    layouts = {history.layouts[target] for target in targets}
    for layout in layouts:
        try:
            pattern = pattern_for(layout, text)
        except ParseError:
            if len({each.style for each in layouts}) == 1:
                raise
            continue
        words = [name for name in pattern.stem if name.isalnum()]
        alike = [target for target in targets if history.layouts[target] == layout]
        candidates = history.named("keys", targets=alike, word=max(words, key=len, default="")).rows
        found += (row for row in candidates if pattern.matches(rows.key_of(layout.style, *row[1:])))
    if not found:
        raise DriftlineError(f"no key in the history matches {text!r}")
    return dict(zip(("of_targets", "resources", "suffixes"), map(list, zip(*found, strict=True)), strict=True))


def _selection(history: History, targets: Sequence[str], pattern: str | None) -> dict[str, object]:
    keys = _matching(history, targets, pattern) if pattern else {"of_targets": [], "resources": [], "suffixes": []}
    return {"targets": list(targets), "all_keys": not pattern, **keys}


def timeline(history: History, targets: Sequence[str], pattern: str | None, since: int, limit: int) -> list[Event]:
    table = history.named("timeline", since=since, limit=limit, **_selection(history, targets, pattern))
    events = starmap(Event, ((*row, rows.actor_from(actor)) for *row, actor in reversed(table.rows)))
    return [_placed(history, event) for event in events]


def net_changes(
    history: History, targets: Sequence[str], pattern: str | None, start: int, end: int
) -> Iterator[tuple[str, Key, str | None, str | None]]:
    """Each key whose value at the end is not the one at the start, with both as they are stored."""
    table = history.named("net_changes", start=start, end=end, **_selection(history, targets, pattern))
    for target, resource, suffix, before, after in table.rows:
        yield target, rows.key_of(history.layouts[target].style, resource, suffix), before, after


def change_sets(
    history: History, targets: Sequence[str], since: int, limit: int, offset: int = 0, search: str = ""
) -> tuple[int, list[ChangeSet]]:
    """How many change sets match a regular expression, and some of them."""
    found = history.named("change_sets", targets=list(targets), since=since, limit=limit, offset=offset, search=search)
    records = found.records()
    if (counts := history.open_counts) is not None:
        records = [record | {"open": counts[record["target"], record["id"]]} for record in records]
    total = records[0]["total"] if records else 0
    return total, [_placed(history, each) for each in msgspec.convert(records, list[ChangeSet])]


def _placed(history: History, item: _Placed) -> _Placed:
    host, target = history.place(item.target)
    return replace(item, host=host, target=target)
