"""A target's committed state, in memory, for readers on other threads."""

import threading
from collections.abc import Iterable
from copy import deepcopy
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from driftline.schemas.config import Severity
from driftline.schemas.counters import Counters
from driftline.schemas.history import FLAPPING_RETURNS, Commit, Episode, Kind, TargetStatus
from driftline.schemas.keys import Style
from driftline.schemas.results import TargetResult, describe
from driftline.schemas.times import from_datetime


class Group(NamedTuple):
    kind: Kind
    severity: Severity
    in_scope: bool | None
    returned: bool
    flapping: bool
    acknowledged: bool


class Expectations(NamedTuple):
    """The limits that alerts hold a target to, in seconds. None where it has no rhythm of its own."""

    stale_after: float | None
    detection_delay: float | None


class Gauges(Struct, frozen=True, kw_only=True):
    """What the metrics say of one target."""

    name: str
    #: The number of open findings and the birth of the oldest.
    groups: dict[Group, tuple[int, int]]
    record_items: int
    actual_items: int
    blind_spots: int
    up: bool
    last_success: int | None
    watching: bool | None = None
    counters: Counters | None = None
    expectations: Expectations | None = None


class LiveStatus:
    """It changes only after a commit, at a cost that follows the commit and not the number of findings."""

    def __init__(self, name: str) -> None:
        self.name = name
        #: Whether changes are seen as they happen. None outside the daemon.
        self.watching: bool | None = None
        #: A failure that the history does not hold, such as one of the store itself.
        self.trouble: str | None = None
        self.warnings: tuple[str, ...] = ()
        #: Whether this process has committed a snapshot.
        self.ready = False
        self.expectations: Expectations | None = None
        #: Rises whenever the open findings change.
        self.version = 0
        self._lock = threading.Lock()
        self.restore(Style.DOTTED, TargetStatus(), None)

    def restore(self, style: Style, status: TargetStatus, counters: Counters | None) -> None:
        """Until the history is read there is no tally: counters that dipped to zero would pass for a reset."""
        with self._lock:
            self.style, self._counters = style, counters
            self._last, self._last_success = status.last, status.last_success
            self._blindness = {(spot.side, spot.scope): spot for spot in status.blindness}
            self.version += 1
            self._open: dict[int, Episode] = {}
            self._births: dict[Group, dict[int, int]] = {}
            #: These are few, and are grouped anew for each reader, because an acknowledgement lapses by itself.
            self._acknowledged: dict[int, Episode] = {}
            self._place(status.episodes)

    def post(self, commit: Commit) -> None:
        snapshot = commit.snapshot
        with self._lock:
            self._last = snapshot
            if not snapshot.failed:
                self._last_success = snapshot.heard_at or snapshot.taken_at
            for spot in commit.blindness:
                self._blindness[spot.side, spot.scope] = spot
                if spot.ended_at is not None:
                    del self._blindness[spot.side, spot.scope]
            self._place(commit.episodes)
            assert self._counters is not None
            self._counters.add_snapshot(snapshot)
            self._counters.add_episodes((snapshot.taken_at, episode) for episode in commit.episodes)
            self.trouble, self.ready = None, True

    def _place(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            self.version += 1
            earlier = self._open.pop(episode.id, None)
            if earlier and not self._acknowledged.pop(episode.id, None):
                del self._births[_group(earlier, False)][episode.id]
            if episode.closed_at is not None:
                continue
            self._open[episode.id] = episode
            if episode.acknowledged_until is None:
                self._births.setdefault(_group(episode, False), {})[episode.id] = episode.born_at
            else:
                self._acknowledged[episode.id] = episode

    def status(self, with_episodes: bool = True) -> TargetStatus:
        with self._lock:
            return TargetStatus(
                last=self._last,
                last_success=self._last_success,
                episodes=list(self._open.values()) if with_episodes else (),
                blindness=list(self._blindness.values()),
            )

    def result(self, now: int, with_findings: bool = True) -> TargetResult:
        result = describe(self.name, self.style, self.status(with_findings), now)
        return replace(result, error=self.trouble or result.error, warnings=self.warnings)

    def gauges(self, now: int) -> Gauges:
        with self._lock:
            last = self._last
            groups = {group: (len(born), min(born.values())) for group, born in self._births.items() if born}
            for episode in self._acknowledged.values():
                group = _group(episode, episode.is_acknowledged(now))
                count, oldest = groups.get(group, (0, episode.born_at))
                groups[group] = count + 1, min(oldest, episode.born_at)
            return Gauges(
                name=self.name,
                groups=groups,
                record_items=last.record_items if last else 0,
                actual_items=last.actual_items if last else 0,
                blind_spots=len({scope for _, scope in self._blindness}),
                up=self.ready and last is not None and not last.failed and self.trouble is None,
                last_success=self._last_success,
                watching=self.watching,
                counters=deepcopy(self._counters),
                expectations=self.expectations,
            )


def _group(episode: Episode, acknowledged: bool) -> Group:
    found = episode.difference
    return Group(
        found.kind,
        found.severity,
        found.in_scope,
        episode.returns > 0,
        episode.returns >= FLAPPING_RETURNS,
        acknowledged,
    )


def gauges_of(result: TargetResult) -> Gauges:
    """The gauges of a single run, which has no counters."""
    births: dict[Group, list[int]] = {}
    for finding in result.findings:
        group = Group(
            finding.kind, finding.severity, finding.in_scope, finding.live_fix, finding.flapping, finding.acknowledged
        )
        births.setdefault(group, []).append(from_datetime(finding.born_at))
    return Gauges(
        name=result.name,
        groups={group: (len(born), min(born)) for group, born in births.items()},
        record_items=result.counts["record"],
        actual_items=result.counts["actual"],
        blind_spots=len(result.blind_spots),
        up=result.error is None and all(spot.scope != "." for spot in result.blind_spots),
        last_success=from_datetime(result.last_success_at) if result.last_success_at else None,
    )
