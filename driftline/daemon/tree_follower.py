"""Keep a tree's history up with the disk: by events, and by sweeps on a timer or on any doubt about the watch."""

import logging
import os
import stat
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress

from driftline.collector.layouts.tree_source import TreeSource
from driftline.collector.source import Request
from driftline.collector.tree.change_queue import MAX_QUEUED, ChangeQueue
from driftline.collector.tree.huge_files import HUGE, HugeFiles
from driftline.collector.tree.reader import Progress
from driftline.daemon.attribution import Attribution
from driftline.daemon.corrector import Corrector
from driftline.daemon.follower import Follower
from driftline.daemon.restless import RestlessFiles
from driftline.daemon.sentry import POLL
from driftline.engine.causes import CycleCause
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker
from driftline.schemas.keys import KeyPath, prefixes
from driftline.schemas.times import seconds
from driftline.system.durations import show_duration

log = logging.getLogger(__name__)

#: A new root may still be filling.
_ROOT_QUIET, _ROOT_PATIENCE = 0.25, 5.0
_RETRY_BLIND = 5.0
#: How long a sweep may run before due events are read. One that finds changes gathers more for the same commit.
_SLICE, _GATHERING_SLICE = 0.001, 0.1
_BATCH = 2000


class TreeFollower(Follower):
    def __init__(
        self,
        tracker: Tracker,
        live: LiveStatus,
        interrupt: Progress,
        changes: ChangeQueue,
        rescan_every: str,
        attribution: Attribution,
    ) -> None:
        assert isinstance(tracker.source, TreeSource)
        super().__init__(tracker, live, interrupt, attribution, changes.wake)
        self._changes = changes
        self._rescan_every = seconds(rescan_every)
        self._source = tracker.source
        self._corrector = Corrector(tracker) if tracker.view.target.may_correct else None
        self._root = tracker.view.root
        self._huge = HugeFiles(self._root, changes.add)
        self._restless = RestlessFiles(tracker, live, changes)
        tracker.meanwhile = self._read_beside
        self._failure: str | None = None
        self._sweeps: deque[Iterator[list[KeyPath]]] = deque()
        #: When the sweep of the whole tree began that is now running.
        self._swept_from: int | None = None
        self._polled_at = self._retried_at = self._rescanned_at = self._reread_at = time.monotonic()
        self._reread_every = seconds(tracker.view.target.reread_every)

    def step(self) -> float:
        if not self._started:
            self._start(CycleCause("start"))
        now = time.monotonic()
        if now - self._polled_at >= POLL:
            self._polled_at = now
            self._poll(now)
        self._sweep_a_little()
        if paths := self._changes.take(_BATCH):
            self._read(paths, self._interrupt)
        while self.tracker.to_read_again:
            self._changes.add(self.tracker.to_read_again.pop())
        self.is_behind = len(paths) >= _BATCH or self._huge.is_busy
        if self._swept_from is not None and not (self._sweeps or self._changes.owes_sweep() or self._huge.is_busy):
            self._cycle(Request(()), CycleCause("rescan", swept_from=self._swept_from))
            self._swept_from, self._rescanned_at = None, time.monotonic()
        if self._sweeps and len(self._changes) < _BATCH:
            return 0
        if paths or self._swept_from is not None or self._needs_polls():
            self.stay_alert()
        correction = self._corrector.seconds_left() if self._corrector else self._rescan_every
        return self._pause(min(correction, self._rescanned_at + self._rescan_every - time.monotonic()))

    def _needs_polls(self) -> bool:
        """Whether something may become due that neither an event nor the sentry would tell of."""
        is_sparse = self._view.rules.only_places() is not None
        has_other_inputs = self.tracker.source.needs_polling
        return bool(is_sparse or has_other_inputs or self._failure or self._view.blind_scopes())

    def scan(self, cause: CycleCause, full: bool) -> None:
        """A scan that a command waits for. It takes what it finds at once, settled or not."""
        if not self._started:
            self._start(cause)
            return
        began = self._view.now()
        stale = [()] if full else [path for paths in self._source.sweep((), reread=False) for path in paths]
        self._cycle(Request(stale), cause._replace(swept_from=began))
        self._attribution.settle()

    def _start(self, cause: CycleCause) -> None:
        self._watch()  # First, so that nothing falls between the scan and the events.
        self._cycle(Request(progress=self._interrupt), cause)
        self._poll_attribution()
        self.tracker.prepare_for_events()
        self._started, self._rescanned_at = True, time.monotonic()

    def _watch(self) -> None:
        self.stop()
        self._watchers = self._source.watchers(self._changes.notice)
        self._report_watch()
        self._attribution.start()

    def _poll_attribution(self) -> None:
        is_behind = self.is_behind or bool(self._sweeps)
        self._attribution.poll(is_behind, is_idle=not (is_behind or len(self._changes)))

    def _report_watch(self) -> None:
        failure = next((watcher.failure for watcher in self._watchers if watcher.failure), None)
        if failure and failure != self._failure:
            message = "cannot watch for events (%s): changes are found only by the rescan, every %s"
            log.warning(message, failure, show_duration(self._rescan_every), extra={"target": self._view.name})
        self._failure = failure
        self._live.watching = failure is None

    def _poll(self, now: float) -> None:
        for watcher in self._watchers:
            watcher.poll()
        rescan_due = self._swept_from is None and now - self._rescanned_at >= self._rescan_every
        overflowed = self._changes.take_overflow()
        if any(watcher.in_doubt() for watcher in self._watchers):
            self._renew()
        elif overflowed:  # The watch is sound, and to replace it takes long enough for the queue to fill again.
            self._sweep_all(reread=False)
        elif rescan_due:
            if self._failure:
                self._watch()
            reread = now - self._reread_at >= self._reread_every
            self._reread_at = now if reread else self._reread_at
            self._sweep_all(reread)
        self._report_watch()
        self._restless.forget_rested()
        if self._source.inputs_changed():
            self._cycle(Request(()), CycleCause("record", always=False))
        self._poll_attribution()
        self._attribution.settle()
        if self._corrector is not None:
            self._corrector.step()
        if now - self._retried_at >= _RETRY_BLIND:
            self._retried_at = now
            for scope in self._view.blind_scopes()[: MAX_QUEUED // 100]:
                self._changes.add(scope)

    def _renew(self) -> None:
        self._watch()
        if not self._source.is_known_folder(()):
            self._changes.wait_for_quiet(_ROOT_QUIET, _ROOT_PATIENCE)
        self._sweep_all(reread=False)

    def _sweep_all(self, reread: bool) -> None:
        self._sweeps = deque([self._source.sweep((), reread)])
        self._swept_from = self._view.now()

    def _sweep_a_little(self) -> None:
        began, allowed = time.monotonic(), _SLICE
        while self._sweeps and len(self._changes) < _BATCH and time.monotonic() - began < allowed:
            stale = next(self._sweeps[0], None)
            if stale is None:
                self._sweeps.popleft()
            elif stale:
                self._changes.add_swept(stale, announced=self._swept_from is None)
                allowed = _GATHERING_SLICE

    def _read(self, paths: list[KeyPath], interrupt: Progress | None) -> None:
        to_read, sizes = self._source.aliases(paths), {}
        checksums: dict[tuple[int, int], str] = {}
        for path in paths:
            if self._source.is_known_folder(path):
                self._sweeps.appendleft(self._source.sweep(path, reread=False))
                continue
            if info := self._regular_file(path):
                sizes[path] = info.st_size
                if (hashed := self._huge.checksums_for(path, info) if info.st_size >= HUGE else {}) is None:
                    continue
                checksums.update(hashed)
            to_read.append(path)
        if to_read:
            self._source.inputs_changed()  # A deploy must be judged by the record that was saved just before it.
            unannounced = self._changes.unannounced()
            cause = CycleCause("rescan" if unannounced else "event", unannounced=unannounced, always=False)
            self._source.reader.checksums = checksums
            commit = self._cycle(Request(to_read, self._changes.accept, interrupt), cause)
            self._source.reader.checksums = {}
            if commit:
                self._restless.note(sizes, commit)
            if commit and any(spot.ended_at and spot.scope for spot in commit.blindness):
                self._renew()  # A folder that could not be read could not be watched either.
        self._changes.done()

    def _regular_file(self, path: KeyPath) -> os.stat_result | None:
        """The status of a file that is compared."""
        with suppress(OSError):
            info = os.lstat(os.path.join(self._root, *path))
            if stat.S_ISREG(info.st_mode) and not self._source.selection.is_ignored(path, is_folder=False):
                return info
        return None

    def _read_beside(self, written: Collection[KeyPath]) -> None:
        """Read what is due, but for the paths of an apply that is still to verify them."""
        taken, busy = self._changes.take(_BATCH), set(written)
        above = {folder for path in written for folder in prefixes(path)} if taken else set()
        held = {path for path in taken if path in above or not busy.isdisjoint(prefixes(path))}
        self._read([path for path in taken if path not in held], None)
        for path in held:
            self._changes.add(path)
        if len(taken) < _BATCH and not self._huge.is_busy:
            self._live.caught_up()
