"""A target's committed state, in memory, for readers on other threads."""

import threading
import time
from collections.abc import Iterable
from copy import deepcopy

from msgspec.structs import replace

from driftline.differ.counts import add_to, counts_of, group_of
from driftline.differ.findings import describe
from driftline.schemas.counters import Counters
from driftline.schemas.history import Commit, Episode, TargetStatus
from driftline.schemas.keys import Style
from driftline.schemas.results import TargetResult
from driftline.schemas.status import Expectations, Gauges, Group
from driftline.system.durations import show_duration

#: A worker is behind after this many seconds; and stuck after its target's stale limit, or else this many.
_BEHIND, _STUCK = 5.0, 960.0


class LiveStatus:
    """The status changes only after a commit, at a cost that follows the commit and not the number of findings."""

    def __init__(self, name: str) -> None:
        self.name = name
        #: Whether changes are seen as they happen. None outside the daemon.
        self.watching: bool | None = None
        #: Whether the daemon can say who changes the tree, and why not. None for what is no tree in a daemon.
        self.attributes: bool | None = None
        self.attribution_off: str | None = None
        #: A failure that the history does not hold, such as one of the store itself.
        self.trouble: str | None = None
        self.warnings: tuple[str, ...] = ()
        #: Warnings of the daemon's own, which outlast a cycle.
        self.hints: tuple[str, ...] = ()
        #: Whether this process has committed a snapshot.
        self.ready = False
        self.expectations: Expectations | None = None
        #: Rises whenever the open findings change.
        self.version = 0
        self._caught_up_at: float | None = None
        #: Whether the daemon's worker is asleep, with nothing that is due.
        self.is_resting = False
        self._lock = threading.Lock()
        self.restore(Style.DOTTED, TargetStatus(), None)

    def caught_up(self) -> None:
        """Called by the daemon's worker whenever nothing that is due waits for it."""
        self._caught_up_at = time.monotonic()

    @property
    def lag(self) -> float | None:
        """The seconds since the worker last caught up. None outside the daemon."""
        if self.is_resting:
            return 0.0
        return None if self._caught_up_at is None else time.monotonic() - self._caught_up_at

    @property
    def is_stuck(self) -> bool:
        limit = self.expectations and self.expectations.stale_after
        return (self.lag or 0) > (limit or _STUCK)

    def restore(self, style: Style, status: TargetStatus, counters: Counters | None) -> None:
        """Until the history is read there are no counters: ones that dipped to zero would pass for a reset."""
        with self._lock:
            self.style, self._counters = style, counters
            self._last, self._last_success = status.last, status.last_success
            self._blindness = {(spot.side, spot.scope): spot for spot in status.blindness}
            self.version += 1
            self._open: dict[int, Episode] = {}
            self._births: dict[Group, dict[int, int]] = {}
            #: The earliest of each group's births, until the findings change.
            self._oldest: dict[Group, int] = {}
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
            self._oldest.clear()
            earlier = self._open.pop(episode.id, None)
            if earlier and not self._acknowledged.pop(episode.id, None):
                del self._births[group_of(earlier, False)][episode.id]
            if episode.closed_at is not None:
                continue
            self._open[episode.id] = episode
            if episode.acknowledged_until is None:
                self._births.setdefault(group_of(episode, False), {})[episode.id] = episode.born_at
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
        """The target's result. Without the findings, its cost does not grow with their number."""
        status = self.status(with_findings)
        result = describe(self.name, self.style, status, now)
        counts = result.counts if with_findings else counts_of(status.last, self.gauges(now).groups)
        result = replace(
            result,
            counts=counts,
            error=self.trouble or result.error,
            warnings=self.warnings + self.hints,
            attribution_off=self.attribution_off,
        )
        behind = f"its worker is stuck or far behind: it last caught up {show_duration(self.lag or 0)} ago"
        if self.is_stuck:
            return result.blinded(behind)
        return replace(result, warnings=(behind, *result.warnings)) if (self.lag or 0) > _BEHIND else result

    def gauges(self, now: int) -> Gauges:
        with self._lock:
            last = self._last
            if not self._oldest:
                self._oldest = {group: min(born.values()) for group, born in self._births.items() if born}
            groups = {group: (len(self._births[group]), oldest) for group, oldest in self._oldest.items()}
            for episode in self._acknowledged.values():
                add_to(groups, group_of(episode, episode.is_acknowledged(now)), episode.born_at)
            return Gauges(
                name=self.name,
                groups=groups,
                record_items=last.record_items if last else 0,
                actual_items=last.actual_items if last else 0,
                blind_spots=len({scope for _, scope in self._blindness}),
                up=self.ready and last is not None and not last.failed and self.trouble is None and not self.is_stuck,
                lag=self.lag,
                attributes=self.attributes,
                last_success=self._last_success,
                watching=self.watching,
                counters=deepcopy(self._counters),
                expectations=self.expectations,
            )
