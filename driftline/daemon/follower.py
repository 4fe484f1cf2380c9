"""What following any target takes."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from driftline.collector.source import Request
from driftline.collector.tree.reader import Progress
from driftline.collector.watcher import Watcher
from driftline.daemon.attribution import Attribution
from driftline.daemon.journal import log_commit
from driftline.daemon.sentry import POLL
from driftline.engine.causes import CycleCause
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker
from driftline.schemas.history import Commit

log = logging.getLogger(__name__)

#: After anything has happened, a target is polled for so many seconds. Then it sleeps, for so many at most.
_ALERT, _LONGEST_SLEEP = 3.0, 20.0


class Follower(ABC):
    def __init__(
        self,
        tracker: Tracker,
        live: LiveStatus,
        interrupt: Progress,
        attribution: Attribution,
        wake: Callable[[], None],
    ) -> None:
        """`interrupt` is called during long work, and raises if the daemon is stopping."""
        self.tracker = tracker
        self._view = tracker.view
        self._live = live
        self._interrupt, self._wake = interrupt, wake
        self._watchers: list[Watcher] = []
        self._attribution = attribution
        self._started = False
        #: Whether the last step left a change unread that was due.
        self.is_behind = False
        self._alert_until = time.monotonic() + _ALERT

    def alarm(self) -> None:
        """Have the target polled now. Any thread may call this."""
        self.stay_alert()
        self._wake()

    def stay_alert(self) -> None:
        self._alert_until = time.monotonic() + _ALERT

    def _pause(self, until_due: float) -> float:
        """How long to wait for a notice. `until_due` is the time to the next thing that is due by itself."""
        if self._attribution.is_unsettled:
            return POLL
        return POLL if time.monotonic() < self._alert_until else max(POLL, min(until_due, _LONGEST_SLEEP))

    @abstractmethod
    def step(self) -> float:
        """Do what is due, and return how long there is nothing to do but wait for notices."""

    @abstractmethod
    def scan(self, cause: CycleCause, full: bool) -> None:
        """A scan that a command waits for."""

    def stop(self) -> None:
        for watcher in self._watchers:
            watcher.stop()
        self._watchers = []

    def _cycle(self, request: Request, cause: CycleCause) -> Commit | None:
        """Run a cycle, and log what is new."""
        error_before, warned = (self._view.last_snapshot.error, self._live.warnings) if self._started else (None, ())
        commit = self.tracker.cycle(request, cause)
        if commit is not None:
            log_commit(self._view, commit, error_before)
        for warning in self._live.warnings:
            if warning not in warned:
                log.warning("%s", warning, extra={"target": self._view.name})
        return commit
