"""The file-event watchers of one tree: start them, replace them, and report when they do not work."""

import logging

from driftline.collector.layouts.tree_source import TreeSource
from driftline.collector.watcher import Notify, Watcher
from driftline.engine.live_status import LiveStatus
from driftline.system.durations import show_duration

log = logging.getLogger(__name__)


class TreeWatch:
    def __init__(self, source: TreeSource, live: LiveStatus, notify: Notify, rescan_every: float) -> None:
        self._source, self._live, self._notify = source, live, notify
        self._rescan_every = rescan_every
        self._watchers: list[Watcher] = []
        #: Why events do not cover the tree, if they do not.
        self.failure: str | None = None

    def restart(self) -> None:
        """Replace the watchers. Changes made in between raise no event, so the caller must scan afterwards."""
        self.stop()
        self._watchers = self._source.watchers(self._notify)
        self.report()

    def poll(self) -> None:
        for watcher in self._watchers:
            watcher.poll()

    def may_have_lost_events(self) -> bool:
        return any(watcher.in_doubt() for watcher in self._watchers)

    def report(self) -> None:
        """Show the watchers' health in the target's status, and log a failure that is new."""
        failure = next((watcher.failure for watcher in self._watchers if watcher.failure), None)
        if failure and failure != self.failure:
            message = "cannot watch for events (%s): changes are found only by the rescan, every %s"
            log.warning(message, failure, show_duration(self._rescan_every), extra={"target": self._live.name})
        self.failure = failure
        self._live.set_watching(failure is None)

    def stop(self) -> None:
        for watcher in self._watchers:
            watcher.stop()
        self._watchers = []
