"""What following any target takes, and the follower of a source that is a document."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from driftline.collector.feeds import FeedSource
from driftline.collector.hints import ChangeQueue
from driftline.collector.inputs import Input
from driftline.collector.source import Request
from driftline.cycle import CycleCause, Tracker
from driftline.daemon.journal import log_commit
from driftline.schemas.history import Commit
from driftline.schemas.times import seconds

log = logging.getLogger(__name__)

#: How often roots and single files are looked at. That is a few stat calls.
POLL = 0.25
#: A file that is being saved is read once it has been still for a moment, or at the latest after the second time.
_QUIET, _PATIENCE = 0.1, 2.0


class Follower(ABC):
    def __init__(
        self, tracker: Tracker, changes: ChangeQueue, rescan_every: str, interrupt: Callable[[int], None]
    ) -> None:
        """`interrupt` is called during long work, and raises if the daemon is stopping."""
        self.tracker = tracker
        self._changes = changes
        self._rescan_every = seconds(rescan_every)
        self._interrupt = interrupt
        self._started = False

    @abstractmethod
    def step(self) -> float:
        """Do what is due, and return how long there is nothing to do but wait for hints."""

    @abstractmethod
    def scan(self, cause: CycleCause, full: bool) -> None:
        """A scan that a command waits for."""

    @abstractmethod
    def stop(self) -> None: ...

    def _inputs_changed(self, inputs: Sequence[Input[Any]] | None = None) -> bool:
        """Whether the record or the defaults changed. If so, waits until they have been saved in full."""
        inputs = self.tracker.source.inputs if inputs is None else inputs
        seen = [source.changed() for source in inputs]
        if all(signature is None for signature in seen):
            return False
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            time.sleep(_QUIET)
            seen, before = [source.changed() for source in inputs], seen
            if seen == before:
                break
        return True

    def _cycle(self, request: Request, cause: CycleCause) -> Commit | None:
        error_before, warned = (
            (self.tracker.ledger.last.error, self.tracker.live.warnings) if self._started else (None, ())
        )
        commit = self.tracker.cycle(request, cause)
        if commit is not None:
            log_commit(self.tracker.setup, commit, error_before)
        for warning in self.tracker.live.warnings:
            if warning not in warned:
                log.warning("%s", warning, extra={"target": self.tracker.setup.name})
        return commit


class FeedFollower(Follower):
    """Reads a file when it changes, runs a command on its timer, and notices when either has gone quiet."""

    _run_at = 0.0

    def step(self) -> float:
        source, target, live = self.tracker.source, self.tracker.setup.target, self.tracker.live
        assert isinstance(source, FeedSource)
        everything = Request(progress=self._interrupt)
        if not self._started:
            self.scan(CycleCause("start"), full=True)
            self._started = live.ready = live.watching = True
        elif target.command and time.monotonic() >= self._run_at:
            self.scan(CycleCause("command"), full=True)
        elif source.file is not None and self._inputs_changed([source.file]):
            self._cycle(everything, CycleCause("event"))
        elif self._inputs_changed():
            self._cycle(everything if source.file else Request(()), CycleCause("record", always=False))
        elif source.silence() and ("actual", ()) not in self.tracker.ledger.coverage.blind:
            self._cycle(Request(()), CycleCause("stale"))
        return POLL

    def scan(self, cause: CycleCause, full: bool) -> None:
        self._run_at = time.monotonic() + seconds(self.tracker.setup.target.every)
        self._cycle(Request(progress=self._interrupt), cause)

    def stop(self) -> None:
        """Nothing runs between steps."""
