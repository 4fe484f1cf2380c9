"""Keeps one target's tracker, and replaces it after a failure."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from driftline.collector.layouts.registry import layout_of
from driftline.collector.setup import Setup
from driftline.collector.source import Request
from driftline.collector.targets import prepare
from driftline.engine.causes import CycleCause, Timing
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker
from driftline.schemas.config import Target
from driftline.schemas.errors import DriftlineError, Refusal
from driftline.schemas.history import ResumeState
from driftline.schemas.times import CLOCK_TOLERANCE
from driftline.schemas.traits import LayoutTraits
from driftline.statedir.names import StateDir

if TYPE_CHECKING:
    from driftline.store.writer import Store

T = TypeVar("T")


class Context(NamedTuple):
    """What all targets of a state directory share. Without a store, nothing is kept."""

    state: StateDir
    key: bytes
    store: "Store | None" = None
    timing: Timing = Timing()
    own_files: tuple[str, ...] = ()
    #: Without a store: what the history holds of a target, for a look that adds nothing to it.
    recall: Callable[[Setup], ResumeState] = lambda setup: ResumeState()
    reviews: bool = False


class Runner:
    """Runs jobs in the caller's thread."""

    watches = False

    def __init__(self, context: Context, name: str, target: Target, live: LiveStatus | None = None) -> None:
        self.context = context
        self.name = name
        self.target = target
        self.live = live or LiveStatus(name)
        self._tracker: Tracker | None = None
        self._losses = 0

    def run(self, job: Callable[[Tracker], T]) -> T:
        try:
            if self._tracker is None or self._is_outdated(self._tracker):
                self._tracker = self._new_tracker()
            return job(self._tracker)
        except Refusal:
            raise
        except BaseException:
            self._tracker = None
            raise

    def scan(self, request: Request, cause: CycleCause, full: bool) -> None:
        """Outside the daemon there is no stat cache, so every scan is a full one."""
        self.run(lambda tracker: tracker.cycle(request, cause))

    def stop(self) -> None:
        self._tracker = None

    def _is_outdated(self, tracker: Tracker) -> bool:
        """Whether the history is no longer the one that a tracker has built on."""
        store, now = self.context.store, self.context.timing.clock()
        if store is None:
            return False
        is_ahead = tracker.view.last_snapshot.taken_at > now + CLOCK_TOLERANCE
        return store.database.losses != self._losses or (is_ahead and store.correct_clock(self.name, now))

    def _new_tracker(self) -> Tracker:
        state, key, store, timing, own_files, recall, reviews = self.context
        if store is not None:
            store.correct_clock(self.name, timing.clock())
            self._losses = store.database.losses
        setup = prepare(self.name, self.target, self._layout(), state, key, stores=store is not None)
        setup = setup._replace(watches=self.watches, own_files=own_files, reviews=reviews)
        return Tracker(setup, store, self.live, timing, recall(setup))

    def _layout(self) -> LayoutTraits:
        stored = self.context.store.layouts().get(self.name) if self.context.store else None
        layout = layout_of(self.target, stored)
        if stored is not None and stored != layout:
            raise DriftlineError(
                f"its history is in the {stored.name} layout, not in {layout.name}: "
                "give this target another name, or another --state-dir"
            )
        return layout
