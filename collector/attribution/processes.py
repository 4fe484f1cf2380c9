"""Remember each process from its fork, because most writers have exited by the time that their write is heard of."""

import os
import time
from collections import deque

from msgspec import Struct

from driftline.collector.attribution import process_events, procfs
from driftline.collector.attribution.messages import Process
from driftline.collector.attribution.process_events import ProcessEvent
from driftline.collector.attribution.procfs import Image

_KEPT_AFTER_EXIT = 10_000_000_000
_MOST_ANCESTORS = 64


class _Known(Struct):
    pid: int
    serial: str
    parent: "_Known | None"
    #: Each with the time of its exec. The image that a fork inherits has none.
    images: list[tuple[int | None, Image]]
    uids: tuple[int, int] | None
    login_uid: int | None
    unit: str | None
    #: When the process that had its id before it exited.
    vacated_at: int = 0
    exited_at: int | None = None
    #: It ran before the helper did, so it is no command that has just been given.
    is_old: bool = False

    def refresh(self) -> None:
        if uids := procfs.uids_of(self.pid):
            self.uids = uids
            if (login_uid := procfs.login_of(self.pid)) is not None:
                self.login_uid = login_uid
            self.unit = procfs.unit_of(self.pid) or self.unit

    def image_since(self, since: int) -> Image:
        """What it ran at some moment after a time; nothing, if that may have been either of two programs."""
        executed = [(at, image) for at, image in self.images if at is not None]
        later = [image for at, image in executed if at > since]
        # Between a fork and its exec a process only opens the files that the program is then handed.
        candidates = [image for at, image in executed if at <= since][-1:] + later or [self.images[0][1]]
        return candidates[-1] if len({image.program for image in candidates}) == 1 else Image()

    def since(self, since: int) -> Process:
        image = self.image_since(since)
        return Process(
            pid=self.pid,
            serial=self.serial,
            name=image.name,
            program=image.program,
            root_programs=image.protected if self.uids == (0, 0) else (),
            uid=self.uids[1] if self.uids else None,
            login_uid=self.login_uid,
            unit=self.unit,
            is_launcher=image.is_launcher or self.is_old,
            has_exited=self.exited_at is not None and self.exited_at < since,
        )


class Processes:
    def __init__(self, follows_events: bool = True) -> None:
        #: None where the kernel reports no process events. Then only /proc is asked, at each write.
        self.connector = process_events.subscribe() if follows_events else None
        self._known: dict[int, _Known] = {}
        self._exited: deque[_Known] = deque()
        self._started_at = (procfs.origin_of(os.getpid()) or (0, 0))[1]

    def catch_up(self) -> None:
        if self.connector is None:
            self._known.clear()
            return
        try:
            for event in process_events.read_events(self.connector):
                self._take(event)
        except OSError:  # Events were lost, so any id may be another process's by now.
            self._known.clear()
        while self._exited and (self._exited[0].exited_at or 0) < time.monotonic_ns() - _KEPT_AFTER_EXIT:
            gone = self._exited.popleft()
            if self._known.get(gone.pid) is gone:
                del self._known[gone.pid]

    def _take(self, event: ProcessEvent) -> None:
        known = self._known.get(event.pid)
        if event.kind == process_events.FORK:
            self._known[event.pid] = self._forked(event, known)
        elif known is None:
            return
        elif event.kind == process_events.EXEC:
            known.images = [*known.images[-7:], (event.time, procfs.image_of(event.pid))]
            known.uids = None  # The program may be setuid.
            known.refresh()
        elif event.kind == process_events.UID:
            known.uids = event.details[0], event.details[1]
        else:
            known.exited_at = event.time
            self._exited.append(known)

    def _forked(self, event: ProcessEvent, predecessor: _Known | None) -> _Known:
        child = _Known(
            event.pid, f"{event.pid}@{event.time}", self._find(event.details[0]), [(None, Image())], None, None, None
        )
        child.vacated_at = predecessor.exited_at or 0 if predecessor else 0
        if parent := child.parent:
            if parent.login_uid is None:  # No event says that a login has been set.
                parent.login_uid = procfs.login_of(parent.pid)
            child.images = [(None, parent.images[-1][1])]
            child.uids, child.login_uid, child.unit = parent.uids, parent.login_uid, parent.unit
        return child

    def _find(self, pid: int, depth: int = 0) -> _Known | None:
        if pid not in self._known and depth < _MOST_ANCESTORS and (origin := procfs.origin_of(pid)):
            parent, started_at = origin
            known = _Known(pid, f"{pid}:{started_at}", None, [(0, procfs.image_of(pid))], None, None, None)
            known.refresh()
            known.is_old, known.parent = started_at <= self._started_at, self._find(parent, depth + 1)
            self._known[pid] = known
        return self._known.get(pid)

    def lineage(self, pid: int, since: int) -> tuple[Process, ...]:
        """A process that has written since a time, and its ancestors. Empty if there is no telling which it was."""
        known, lineage = self._find(pid), list[Process]()
        if known is None or known.vacated_at >= since:
            return ()
        known.refresh()
        while known and len(lineage) < _MOST_ANCESTORS:
            lineage.append(known.since(since))
            known = known.parent
        return tuple(lineage)


def lineage_of_listener(pid: int) -> tuple[Process, ...]:
    """The process that holds a listening socket now, and its ancestors."""
    return Processes(follows_events=False).lineage(pid, time.monotonic_ns())
