"""Query what happened to keys over time: their changes, their findings, and what people decided about them."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from msgspec import UNSET, Struct

from driftline.schemas.actors import DRIFTLINE, Actor, HostName
from driftline.schemas.times import Period
from driftline.schemas.wording import counted
from driftline.store import rows
from driftline.store.key_search import selection
from driftline.store.reader import History
from driftline.system.durations import show_duration
from driftline.system.excerpts import near_difference, sides_of_change, sides_of_diff

#: The events that change a value. `record` is a change of the record's.
_VALUE_EVENTS = ("added", "changed", "removed", "record")


class Event(Struct, frozen=True):
    """A change of value has `before` and `after`. An episode's event has `record`, `actual` and the rest.

    A decision has neither. Its `event` is the name of its command, and `changed_by` is who ran that.
    """

    time: datetime
    snapshot_id: int | None
    target: str
    key: str
    event: str
    #: For a text that is not compared by field: the lines that were removed, and those that were added.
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
    reason: str | None
    diff: str | None
    host: HostName = UNSET

    @property
    def is_change(self) -> bool:
        return self.event in _VALUE_EVENTS

    def in_words(self, show: Callable[[str | None], str], width: int = 40) -> str:
        """What happened, by whom and why. Values are cut to `width` around where they differ."""
        by = self.changed_by.in_words() if self.changed_by else None
        words = ", ".join(filter(None, (self._what(show, width), by)))
        return f"{words}: {self.reason}" if self.reason else words

    def _what(self, show: Callable[[str | None], str], width: int) -> str | None:
        if self.is_change:
            sides = sides_of_change(self.key, self.before, self.after, self.diff)
            return " -> ".join(map(show, near_difference(*sides, width)))
        if self.kind is None:
            return None
        if self.event in ("closed", "settled"):
            return f"{self.resolution or 'no longer pending'} after {show_duration(self.age_seconds or 0)}"
        record, actual = near_difference(*sides_of_change(self.key, self.record, self.actual, self.diff), width)
        words = f"{self.kind}: record {show(record)}, actual {show(actual)}"
        if self.event == "opened" and self.detection_delay_seconds is not None:
            words += f", seen after {show_duration(self.detection_delay_seconds)}"
        return words + (f", came back {counted(self.returns, 'time')}" if self.returns else "")


def timeline(
    history: History,
    targets: Sequence[str],
    pattern: str | None,
    period: Period,
    limit: int,
    change_set: int | None = None,
) -> list[Event]:
    """The last events of a period, in order."""
    keys = selection(history, targets, pattern)
    table = history.named("timeline", **period._asdict(), limit=limit, change_set=change_set, **keys)
    return [_event(history, record) for record in table.records()]


def _event(history: History, record: dict[str, Any]) -> Event:
    host, record["target"] = history.place(record["target"])
    decided_by, suffix = record.pop("decided_by"), record.pop("suffix")
    actor = rows.actor_from(record["changed_by"])
    record["changed_by"] = Actor(login=decided_by, program=DRIFTLINE) if decided_by else actor
    if suffix and record["diff"] and record["event"] in _VALUE_EVENTS:
        record["before"], record["after"] = sides_of_diff(record["diff"])
    return Event(**record, host=host)
