"""Keep one target in touch with the attribution helper, and settle the expected acts that have ended."""

import logging
import os
from collections.abc import Callable, Hashable

from driftline.collector.attribution.messages import Watch
from driftline.collector.attribution.witness import Connect, Witness
from driftline.daemon.journal import log_commit
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker
from driftline.reconcile.expected.settle import settle_ended
from driftline.system.mounts import identity_of

log = logging.getLogger(__name__)


class Attribution:
    """It outlasts the target's trackers, so that no write goes unheard during a reload."""

    def __init__(self, live: LiveStatus, connect: Connect, wake: Callable[[], None]) -> None:
        self._live, self._connect, self._wake = live, connect, wake
        self._tracker: Tracker
        self._witness: Witness | None = None
        #: What the helper was asked to watch, and the identity of that tree's root.
        self._witnessed: tuple[Watch, Hashable] | None = None

    def attach(self, tracker: Tracker) -> None:
        self._tracker = tracker
        tracker.change_sets.witness = self._witness

    def start(self) -> None:
        """Have the helper watch the target's tree, unless it does so already."""
        watch = self._tracker.source.witnessed()
        wanted = (watch, identity_of(os.fsdecode(watch.root))) if watch else None
        if wanted == self._witnessed:
            return
        self.stop()
        if watch:
            self._witness, self._witnessed = Witness(self._connect, watch, self._wake), wanted
            self._witness.start()
        self._tracker.change_sets.witness = self._witness

    def stop(self) -> None:
        if self._witness:
            self._witness.stop()
        self._witness = self._witnessed = None

    def poll(self, is_behind: bool, is_idle: bool) -> None:
        if witness := self._tracker.change_sets.witness:
            witness.poll(is_behind, is_idle)
            off = witness.why_off
            if off != self._live.attribution_off:
                log.info("attribution is %s", f"off: {off}" if off else "on", extra={"target": self._tracker.view.name})
            self._live.attributes, self._live.attribution_off = off is None, off

    @property
    def is_unsettled(self) -> bool:
        """Whether an act is running, or the helper is there and not yet in step."""
        acts = self._tracker.change_sets
        return acts.are_running or bool(acts.witness and acts.witness.is_connected and acts.witness.why_off)

    def settle(self) -> None:
        view = self._tracker.view
        for commit in filter(None, settle_ended(self._tracker)):
            log_commit(view, commit, view.last_snapshot.error)
