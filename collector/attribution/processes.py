"""Remember each process from its fork, because most writers have exited by the time that their write is reported."""

import os
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from driftline.collector.attribution import process_events, procfs
from driftline.collector.attribution.known_process import KnownProcess, Run, Window
from driftline.collector.attribution.messages import Process
from driftline.collector.attribution.process_events import ProcessEvent

_KEPT_AFTER_EXIT = 10_000_000_000
_MAX_ANCESTORS, _MAX_OPENED = 64, 4
MAX_KNOWN, MAX_EXITED = 50_000, 10_000


class Processes:
    def __init__(self, follows_events: bool = True) -> None:
        #: None where the kernel reports no process events. Then only /proc is asked, at each write.
        self.connector = process_events.subscribe() if follows_events else None
        #: The time of the last event that the last `catch_up` took.
        self.last_event_at = 0
        self._known: dict[int, KnownProcess] = {}
        #: The processes that have exited, oldest first, each with the time of its exit.
        self._exited: deque[tuple[int, KnownProcess]] = deque()
        #: The exit time of the last process that was forgotten, and the last time that all were forgotten.
        self._forgotten_exit = self._forgotten_all = 0
        own_origin = procfs.origin_of(os.getpid())
        self._listening_since = (
            own_origin.started_at if own_origin and not follows_events else procfs.ticks_since_boot()
        )

    def __len__(self) -> int:
        return len(self._known)

    def close(self) -> None:
        if self.connector:
            process_events.unsubscribe(self.connector)

    def catch_up(self) -> None:
        """Apply the queued process events, and forget the processes that exited long ago."""
        if self.connector is None:
            self._known.clear()
            return
        self.last_event_at = 0
        try:
            for event in process_events.read_events(self.connector):
                self._apply(event)
        except OSError:  # Events were lost, so any id may be another process's by now.
            process_events.discard_events(self.connector)
            self._forget_all()
        long_ago = time.monotonic_ns() - _KEPT_AFTER_EXIT
        while self._exited and self._exited[0][0] < long_ago:
            self._forget_oldest_exit()

    def note_opened(self, opened: Mapping[int, Sequence[str]]) -> None:
        """Remember the files that processes have opened in order to run them."""
        for pid, paths in opened.items():
            if known := self._known.get(pid):
                known.opened = (*known.opened, *paths)[-_MAX_OPENED:]

    def read_from_proc(self, pids: Iterable[int]) -> None:
        """Ask /proc now for what `lineage` will say of some processes."""
        for pid in pids:
            self._find(pid)

    def _forget_all(self) -> None:
        self._known.clear()
        self._exited.clear()
        self._forgotten_all = self.last_event_at = time.monotonic_ns()

    def _forget_oldest_exit(self) -> None:
        self._forgotten_exit, gone = self._exited.popleft()
        if self._known.get(gone.pid) is gone and gone.exited_at is not None:
            del self._known[gone.pid]

    def _apply(self, event: ProcessEvent) -> None:
        self.last_event_at = max(self.last_event_at, event.time)
        if len(self._known) >= MAX_KNOWN:
            self._forget_all()
        if event.kind == process_events.FORK:
            self._known[event.pid] = self._forked(event)
            return
        # On an exec, even an unknown process is looked up, or its earlier write would pass for the new program's.
        known = self._find(event.pid) if event.kind == process_events.EXEC else self._known.get(event.pid)
        if known is None:
            return
        if event.kind == process_events.EXEC:
            known.note_exec(event.time)
        elif event.kind == process_events.UID:
            known.uids = event.details[0], event.details[1]
        elif event.kind == process_events.SID:
            known.has_called_setsid = True
        else:
            known.exited_at = event.time
            self._exited.append((event.time, known))
            if len(self._exited) > MAX_EXITED:
                self._forget_oldest_exit()

    def _forked(self, event: ProcessEvent) -> KnownProcess:
        child = KnownProcess(pid=event.pid, serial=f"{event.pid}@{event.time}", runs=[Run()])
        child.pid_freed_at = self._forgotten_exit
        if predecessor := self._known.get(event.pid):
            predecessor.end_run(event.time)
            child.pid_freed_at = predecessor.exited_at or 0
        if parent := self._find(event.details[0]):
            if parent.login_uid is None:  # No event announces a change of the login uid.
                parent.login_uid = procfs.login_of(parent.pid)
            child.uids, child.login_uid, child.unit = parent.uids, parent.login_uid, parent.unit
            child.inherit(parent.runs[-1])
            _set_parent(child, parent, parent.runs[-1])
        return child

    def _find(self, pid: int, depth: int = 0) -> KnownProcess | None:
        if pid in self._known or depth >= _MAX_ANCESTORS or len(self._known) >= MAX_KNOWN:
            return self._known.get(pid)
        if (origin := procfs.origin_of(pid)) is None:
            return None
        known = self._known[pid] = KnownProcess(pid=pid, serial=f"{pid}:{origin.started_at}", runs=[])
        known.runs.append(known.read_run())
        known.predates_helper = origin.started_at <= self._listening_since
        if parent := self._find(origin.parent, depth + 1):
            parents_origin = procfs.origin_of(parent.pid)
            known.is_in_other_session = parents_origin is not None and parents_origin.session != origin.session
            # The fork was not reported, so it came before every exec of the parent that was.
            _set_parent(known, parent, parent.runs[0])
        return known

    def lineage(self, pid: int, window: Window) -> tuple[Process, ...]:
        """A process that has written, and its ancestors. Empty if its pid may have been reused since the write."""
        writer = self._find(pid)
        if writer is None or max(writer.pid_freed_at, self._forgotten_all) > window.since:
            return ()
        writer.refresh()
        if self.connector is None and pid in window.wrote_first:  # /proc shows only the program that came after.
            writer.runs = [Run()]
        line = [(writer, writer.run_that_wrote(window))]
        while len(line) < _MAX_ANCESTORS and (child := line[-1][0]).parent and child.parent_run:
            line.append((child.parent, child.parent_run))
        for known, _ in line:
            # The kernel reports the end of a process's first thread as its exit.
            if known.exited_at is not None and self._known.get(known.pid) is known and procfs.is_running(known.pid):
                known.exited_at = None
        return tuple(known.describe(run, window) for known, run in line)


def _set_parent(child: KnownProcess, parent: KnownProcess, run: Run) -> None:
    """Link a child to its parent, and cut a long ancestry: repeated forking would keep all of it in memory."""
    child.parent, child.parent_run, child.depth = parent, run, parent.depth + 1
    if child.depth >= 2 * _MAX_ANCESTORS:
        last = child
        for _ in range(_MAX_ANCESTORS):
            last = last.parent or last
        last.parent, child.depth = None, _MAX_ANCESTORS


def lineage_of_listener(pid: int) -> tuple[Process, ...]:
    """The process that holds a listening socket now, and its ancestors.

    A service's socket is attributed to whoever started the service, although its later writes are not.
    """
    now = time.monotonic_ns()
    lineage = Processes(follows_events=False).lineage(pid, Window(now, now, now))
    return tuple(
        replace(process, may_be_detached=False, is_service=process.is_service and process.pid != pid)
        for process in lineage
    )
