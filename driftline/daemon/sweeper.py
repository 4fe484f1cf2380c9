"""Sweeps: compare a tree with its stat cache, a little at a time, and queue the paths that differ.

A sweep of the whole tree is a rescan. It finds the changes that raised no event.
"""

import time
from collections import deque
from collections.abc import Iterator

from driftline.collector.layouts.tree_source import TreeSource
from driftline.collector.tree.change_queue import ChangeQueue
from driftline.daemon.path_reader import BATCH_SIZE
from driftline.engine.view import TargetView
from driftline.schemas.keys import KeyPath
from driftline.schemas.times import seconds

#: Seconds for which a sweep may run before events get their turn.
_TIME_SLICE = 0.001
#: A sweep that finds changes runs longer, so that more of them share a commit.
_TIME_SLICE_WITH_CHANGES = 0.1


class Sweeper:
    def __init__(self, source: TreeSource, view: TargetView, changes: ChangeQueue, rescan_every: float) -> None:
        self._source, self._changes, self._clock = source, changes, view.now
        self._rescan_every, self._reread_every = rescan_every, seconds(view.target.reread_every)
        self._sweeps: deque[Iterator[list[KeyPath]]] = deque()
        self._rescanned_at = self._reread_at = time.monotonic()
        #: When the rescan that is in progress began. None between rescans.
        self.rescan_began: int | None = None

    @property
    def is_sweeping(self) -> bool:
        return bool(self._sweeps)

    @property
    def can_advance(self) -> bool:
        """Whether a sweep is unfinished, and the queue has room for what it finds."""
        return self.is_sweeping and len(self._changes) < BATCH_SIZE

    @property
    def is_rescan_due(self) -> bool:
        return self.rescan_began is None and self.seconds_until_rescan() <= 0

    def seconds_until_rescan(self) -> float:
        return self._rescanned_at + self._rescan_every - time.monotonic()

    def sweep_folder(self, folder: KeyPath) -> None:
        """Sweep a folder that had an event, ahead of any other sweep."""
        self._sweeps.appendleft(self._source.sweep(folder, reread=False))

    def begin_rescan(self, reread: bool = False) -> None:
        """Replace all sweeps by one of the whole tree. With `reread`, files that look unchanged are read too."""
        self._sweeps = deque([self._source.sweep((), reread)])
        self.rescan_began = self._clock()

    def begin_scheduled_rescan(self) -> None:
        now = time.monotonic()
        reread = now - self._reread_at >= self._reread_every
        if reread:
            self._reread_at = now
        self.begin_rescan(reread)

    def end_rescan(self) -> None:
        """Note that the whole tree has been seen, and count the time to the next rescan from now."""
        self.rescan_began, self._rescanned_at = None, time.monotonic()

    def advance(self) -> None:
        """Sweep for one time slice."""
        began, time_slice = time.monotonic(), _TIME_SLICE
        while self.can_advance and time.monotonic() - began < time_slice:
            stale = next(self._sweeps[0], None)
            if stale is None:
                self._sweeps.popleft()
            elif stale:
                self._changes.add_swept(stale, announced=self.rescan_began is None)
                time_slice = _TIME_SLICE_WITH_CHANGES
