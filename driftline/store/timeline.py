"""What happened to keys over time."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import starmap

import msgspec
from msgspec import Struct

from driftline.schemas.actors import Actor, ChangeSet
from driftline.schemas.errors import DriftlineError, ParseError
from driftline.schemas.keys import Key
from driftline.schemas.patterns import Pattern
from driftline.store import rows
from driftline.store.reader import History
from driftline.system.durations import show_duration
from driftline.system.excerpts import near_difference

_VALUE_WIDTH = 40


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
        return words + (f", came back {self.returns} time(s)" if self.returns else "")


def _matching(history: History, targets: Sequence[str], text: str) -> dict[str, list[str]]:
    """The stored keys that a pattern matches, as the parameters of a query."""
    found: list[rows.Row] = []
    for target in targets:
        style = history.layouts[target].style
        try:
            pattern = Pattern(style, text)
        except ParseError:
            if len(targets) == 1:
                raise
            continue
        words = [name for name in pattern.stem if name.isalnum()]
        candidates = history.named("keys", target=target, word=max(words, key=len, default="")).rows
        found += ((target, *key) for key in candidates if pattern.matches(rows.key_of(style, *key)))
    if not found:
        raise DriftlineError(f"no key in the history matches {text!r}")
    return dict(zip(("of_targets", "resources", "suffixes"), map(list, zip(*found, strict=True)), strict=True))


def _selection(history: History, targets: Sequence[str], pattern: str | None) -> dict[str, object]:
    keys = _matching(history, targets, pattern) if pattern else {"of_targets": [], "resources": [], "suffixes": []}
    return {"targets": list(targets), "all_keys": not pattern, **keys}


def timeline(history: History, targets: Sequence[str], pattern: str | None, since: int, limit: int) -> list[Event]:
    table = history.named("timeline", since=since, limit=limit, **_selection(history, targets, pattern))
    return list(starmap(Event, ((*row, rows.actor_from(actor)) for *row, actor in reversed(table.rows))))


def net_changes(
    history: History, targets: Sequence[str], pattern: str | None, start: int, end: int
) -> Iterator[tuple[str, Key, str | None, str | None]]:
    """Each key whose value at the end is not the one at the start, with both as they are stored."""
    table = history.named("net_changes", start=start, end=end, **_selection(history, targets, pattern))
    for target, resource, suffix, before, after in table.rows:
        yield target, rows.key_of(history.layouts[target].style, resource, suffix), before, after


def change_sets(history: History, targets: Sequence[str], since: int, limit: int) -> list[ChangeSet]:
    query = (
        "FROM change_sets WHERE list_contains($targets, target) AND epoch_us(started_at) >= $since "
        "ORDER BY started_at DESC, id DESC LIMIT $limit"
    )
    table = history.query(query, {"targets": list(targets), "since": since, "limit": limit})
    return msgspec.convert(table.records(), list[ChangeSet])
