"""Listen to the kernel for as long as a tree is watched, and join each write with the process that made it."""

import time
from collections.abc import Iterable

from msgspec import Struct

from driftline.collector.attribution import fanotify
from driftline.collector.attribution.exec_order import ExecMarks
from driftline.collector.attribution.fanotify import Fanotify, Notification
from driftline.collector.attribution.known_process import Window
from driftline.collector.attribution.marked_tree import MarkedTree
from driftline.collector.attribution.messages import Failed, Process, Watch, Write
from driftline.collector.attribution.processes import Processes

#: After 50 reads in a row that show the same writers, let their notifications pile up for 5 ms before each read.
_FLOOD_READS, REST_MILLISECONDS = 50, 5


class Recorder:
    """Reads the kernel's queues for all trees. They share one fanotify group, because a user may have only 128."""

    def __init__(self) -> None:
        self.group = Fanotify()
        self._execs = ExecMarks(self.group)
        self._processes = Processes()
        self._read_at = time.monotonic_ns()
        #: Notifications that have been taken from the queue, and are still to be reported.
        self._unreported: list[Notification] = []
        self._writers: set[int] = set()
        self._written_at = 0
        self._streak = 0

    @property
    def descriptors(self) -> list[int]:
        connector = self._processes.connector
        return [self.group.descriptor, connector.fileno()] if connector else [self.group.descriptor]

    @property
    def is_flooded(self) -> bool:
        return self._streak >= _FLOOD_READS and self._processes.connector is not None

    @property
    def is_behind(self) -> bool:
        """Whether to read again at once. Only a later read proves that the next write followed an exec or an exit."""
        return bool(self._unreported) or self._processes.last_event_at > self._read_at

    def mark(self, request: Watch) -> MarkedTree:
        self._execs.mark(request.trusted)
        return MarkedTree(self.group, request.root, set(request.excluded), request.only)

    def close(self) -> None:
        """Stop listening. Closing the fanotify group removes all of its marks."""
        self.group.close()
        self._processes.close()

    def read(self, trees: Iterable[tuple[int, MarkedTree]]) -> dict[int, list[Struct]]:
        """Read the kernel's queues. Returns the messages to send, by the number of the tree that they are for."""
        since, self._read_at = self._read_at, time.monotonic_ns()
        notifications, self._unreported = self._unreported + self.group.read(), []
        read_ended = time.monotonic_ns()
        self._processes.catch_up()
        order = self._execs.order_of(notifications)
        self._processes.note_opened(order.opened)
        writes = [notification for notification in notifications if notification.is_write]
        self._count_streak({write.pid for write in writes})
        has_overflowed = any(notification.mask & fanotify.OVERFLOW for notification in notifications)
        if not writes and not has_overflowed:
            return {}

        tree_writes = {number: dict.fromkeys(tree.writes_in(writes)) for number, tree in trees}
        writers = {write.pid for found in tree_writes.values() for write in found if write.pid is not None}
        if writers and self._processes.connector is None:
            # Only /proc says what a writer runs, and it may have become another program by the time that it is asked.
            self._processes.read_from_proc(writers)
            self._unreported = self.group.read()
            order = self._execs.order_of(notifications + self._unreported)
        window = Window(since, self._read_at, read_ended, order.wrote_first)
        lineages: dict[int | None, tuple[Process, ...]] = {pid: self._processes.lineage(pid, window) for pid in writers}

        reports: dict[int, list[Struct]] = {}
        now = time.monotonic_ns()
        for number, found in tree_writes.items():
            if found:
                reports[number] = [
                    Write(each.path, each.covers_below, now, lineages.get(each.pid, ())) for each in found
                ]
            if has_overflowed:
                reports.setdefault(number, []).append(Failed("events were lost"))
        return reports

    def _count_streak(self, writers: set[int]) -> None:
        """Count the reads in a row that show the same writers. A read that shows no writer does not end a streak."""
        is_busy = self._read_at - self._written_at < 4 * REST_MILLISECONDS * 1_000_000
        if not is_busy or not writers <= self._writers:
            self._streak = 0
        elif writers:
            self._streak += 1
        if writers:
            self._writers, self._written_at = writers, self._read_at
