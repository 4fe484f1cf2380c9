"""Follow a source that is a document: read it when a watcher says so, and notice when it has gone quiet."""

from driftline.collector.feeds.staleness import silence
from driftline.collector.source import Request
from driftline.collector.tree.reader import Progress
from driftline.collector.watcher import ChangeNotice
from driftline.daemon.follower import POLL, Follower
from driftline.engine.causes import CycleCause
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker


class FeedFollower(Follower):
    def __init__(self, tracker: Tracker, live: LiveStatus, interrupt: Progress) -> None:
        super().__init__(tracker, live, interrupt)
        self._notices: list[ChangeNotice] = []

    def step(self) -> float:
        if not self._started:
            self._start()
        for watcher in self._watchers:
            watcher.poll()
        if self._notices:
            self.scan(CycleCause(self._notices.pop().trigger), full=True)
        elif self.tracker.source.inputs_changed():
            # To read a file again costs little, but a command keeps to its timer.
            paths = [()] if self._view.target.actual else []
            self._cycle(Request(paths, progress=self._interrupt), CycleCause("record", always=False))
        elif self._has_gone_quiet():
            self._cycle(Request(()), CycleCause("stale"))
        return POLL

    def scan(self, cause: CycleCause, full: bool) -> None:
        self._cycle(Request(progress=self._interrupt), cause)

    def _start(self) -> None:
        self._watchers = self.tracker.source.watchers(self._notices.append)
        self.scan(CycleCause("start"), full=True)
        self._started = self._live.ready = self._live.watching = True

    def _has_gone_quiet(self) -> bool:
        view = self._view
        if () in view.blind_scopes() or not view.has_record:
            return False
        return silence(view.target.stale_after, view.last_snapshot.heard_at, view.now()) is not None
