"""The base of the followers. A follower decides when the daemon reads one target."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from driftline.collector.source import Request
from driftline.collector.tree.reader import Progress
from driftline.daemon.attribution import Attribution
from driftline.daemon.logs import log_commit
from driftline.daemon.root_poller import POLL_INTERVAL
from driftline.engine.causes import CycleCause
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker
from driftline.schemas.history import Commit

log = logging.getLogger(__name__)

#: After any activity a target is polled for this many seconds. Then it sleeps until it is woken or work is due.
_POLLING_SECONDS = 3.0
_MAX_SLEEP = 20.0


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
        self._attribution = attribution
        self._started = False
        #: Whether the last step left a change unread that was due.
        self.is_behind = False
        self._polling_until = time.monotonic() + _POLLING_SECONDS

    def poll_now(self) -> None:
        """Wake the target's thread, and have it poll. Any thread may call this."""
        self.keep_polling()
        self._wake()

    def keep_polling(self) -> None:
        self._polling_until = time.monotonic() + _POLLING_SECONDS

    def _pause(self, until_due: float) -> float:
        """The seconds to wait for a notice, if the next timed work is due in `until_due` seconds."""
        if self._attribution.needs_polling or time.monotonic() < self._polling_until:
            return POLL_INTERVAL
        return max(POLL_INTERVAL, min(until_due, _MAX_SLEEP))

    @abstractmethod
    def step(self) -> float:
        """Do the work that is due. Returns the seconds until the next step, unless a notice comes first."""

    @abstractmethod
    def scan(self, cause: CycleCause, full: bool) -> None:
        """Scan for a command that is waiting."""

    @abstractmethod
    def stop(self) -> None:
        """Stop the target's watchers."""

    def _cycle(self, request: Request, cause: CycleCause) -> Commit | None:
        """Run a cycle, and log its findings and any new error or warning."""
        error_before = self._view.last_snapshot.error if self._started else None
        warnings_before = self._live.health().warnings if self._started else ()
        commit = self.tracker.cycle(request, cause)
        if commit is not None:
            log_commit(self._view, commit, error_before)
        for warning in self._live.health().warnings:
            if warning not in warnings_before:
                log.warning("%s", warning, extra={"target": self._view.name})
        return commit
