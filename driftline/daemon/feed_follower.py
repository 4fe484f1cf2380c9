"""Follow a source that is not a tree: read it when a watcher says so, and notice when it has gone quiet."""

import os
from collections import deque
from collections.abc import Callable

from driftline.collector.feeds.staleness import silence
from driftline.collector.source import Request
from driftline.collector.tree.reader import Progress
from driftline.collector.watcher import ChangeNotice
from driftline.daemon.attribution import Attribution
from driftline.daemon.follower import Follower
from driftline.engine.causes import CycleCause
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker
from driftline.schemas.times import seconds


class FeedFollower(Follower):
    def __init__(
        self,
        tracker: Tracker,
        live: LiveStatus,
        interrupt: Progress,
        attribution: Attribution,
        wake: Callable[[], None],
    ) -> None:
        super().__init__(tracker, live, interrupt, attribution, wake)
        self._notices: deque[ChangeNotice] = deque()
        #: The sentry cannot see a change of a file inside a folder.
        self._needs_polls = tracker.source.needs_polling or any(map(os.path.isdir, tracker.source.polled_paths()))

    def _notice(self, notice: ChangeNotice) -> None:
        """Any thread may call this."""
        self._notices.append(notice)
        self._wake()

    def step(self) -> float:
        if not self._started:
            self._start()
        for watcher in self._watchers:
            watcher.poll()
        self._attribution.poll(is_behind=False, is_idle=not self._notices)
        notices = [self._notices.popleft() for _ in range(len(self._notices))]
        if self.tracker.to_read_again:
            self.tracker.to_read_again.clear()
            notices.append(ChangeNotice())
        if whole := [notice for notice in notices if not notice.path]:
            self.scan(CycleCause(whole[-1].trigger), full=True)
        elif notices:
            request = Request(list({notice.path for notice in notices}), progress=self._interrupt)
            self._cycle(request, CycleCause("event", always=False))
        elif self.tracker.source.inputs_changed():
            # To read a file again costs little, but a command keeps to its timer.
            paths = [()] if self._view.target.actual else []
            self._cycle(Request(paths, progress=self._interrupt), CycleCause("record", always=False))
        elif self._has_gone_quiet():
            self._cycle(Request(()), CycleCause("stale"))
        self._attribution.settle()
        if notices or self._needs_polls:
            self.stay_alert()
        # A timer is then late by a twentieth at most.
        return self._pause(
            min(map(seconds, filter(None, (self._view.target.every, self._view.target.stale_after)))) / 20
        )

    def scan(self, cause: CycleCause, full: bool) -> None:
        self._cycle(Request(progress=self._interrupt), cause)
        self._attribution.settle()

    def _start(self) -> None:
        self._watchers = self.tracker.source.watchers(self._notice)
        self._attribution.start()
        self.scan(CycleCause("start"), full=True)
        self._started = self._live.ready = self._live.watching = True

    def _has_gone_quiet(self) -> bool:
        view = self._view
        if () in view.blind_scopes() or not view.has_record:
            return False
        return silence(view.target.stale_after, view.last_snapshot.heard_at, view.now()) is not None
