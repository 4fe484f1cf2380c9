"""The attribution helper: the one process that needs CAP_SYS_ADMIN. It opens no watched file and no port."""

import errno
import os
import select
import socket
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache, partial

import msgspec
from msgspec import Struct

from driftline.collector.attribution import fanotify
from driftline.collector.attribution.fanotify import Fanotify, Notification
from driftline.collector.attribution.marked_tree import MarkedTree
from driftline.collector.attribution.messages import Failed, Process, Sync, Watch, Watching, Write, encode_line
from driftline.collector.attribution.processes import Processes
from driftline.schemas.errors import reason

_SEND_PATIENCE = 10
#: While the helper waits for a busy daemon to read, writers come and go unnamed. This holds thousands of messages.
_SEND_BUFFER, _SO_SNDBUFFORCE = 8 << 20, 32
#: After so many steps in a row for the same busy writers, their notifications are left to pile up for a rest.
_FLOOD, _REST_MILLISECONDS = 50, 5


def _set_urgent(is_urgent: bool) -> None:
    """Take the lowest real-time priority: a short-lived writer is named only if the helper runs before it exits."""
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_RR if is_urgent else os.SCHED_OTHER, os.sched_param(int(is_urgent)))


class _Session:
    """The daemon's connection for one tree."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._tree: MarkedTree | None = None
        self._unread = b""
        self._replies: list[Struct] = []
        connection.settimeout(_SEND_PATIENCE)
        with suppress(PermissionError):  # It needs CAP_NET_ADMIN.
            connection.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, _SEND_BUFFER)

    def receive(self, group: Callable[[], Fanotify]) -> None:
        if not (data := self.connection.recv(1 << 16)):
            raise ConnectionResetError
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            message = msgspec.json.decode(line, type=Watch | Sync)
            self._replies.append(self._watch(message, group) if isinstance(message, Watch) else message)

    def _watch(self, message: Watch, group: Callable[[], Fanotify]) -> Struct:
        _set_urgent(False)  # To mark a large tree takes long.
        try:
            self._tree = self._tree or MarkedTree(group(), message.root, set(message.excluded), message.only)
        except OSError as error:
            causes = {
                errno.EPERM: "the helper lacks CAP_SYS_ADMIN, or a container forbids fanotify",
                errno.EINVAL: "it needs Linux 5.17 or later",
            }
            return Failed(causes.get(error.errno or 0, f"fanotify cannot watch the tree: {reason(error)}"))
        finally:
            _set_urgent(True)
        return Watching()

    def report(self, notifications: list[Notification], lineage: Callable[[int], tuple[Process, ...]]) -> None:
        messages: list[Struct] = []
        if self._tree and notifications:
            touches, now = dict.fromkeys(self._tree.touches(notifications)), time.monotonic_ns()
            messages += (Write(touch.path, touch.covers_below, now, lineage(touch.pid)) for touch in touches)
            if any(notification.mask & fanotify.OVERFLOW for notification in notifications):
                messages.append(Failed("events were lost"))
        messages, self._replies = messages + self._replies, []
        if messages:
            self.connection.sendall(b"".join(map(encode_line, messages)))


class _Server:
    """All trees share one fanotify group, because a user may have only 128, and each gets its own copy of an event."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._processes = listener, Processes()
        self._sessions: dict[int, _Session] = {}
        self._group: Fanotify | None = None
        self._drained_at = 0
        self._writers: set[int] = set()
        self._streak = 0
        self.watched = select.poll()
        for source in filter(None, (listener, self._processes.connector)):
            self.watched.register(source.fileno(), select.POLLIN)

    def _opened_group(self) -> Fanotify:
        if self._group is None:
            self._group = Fanotify()
            self.watched.register(self._group.descriptor, select.POLLIN)
        return self._group

    def wait(self) -> Collection[int]:
        """The descriptors that are ready. A Sync ends a rest, and so does any process that starts or exits."""
        if self._streak < _FLOOD or self._group is None or self._processes.connector is None:
            return dict(self.watched.poll())
        self.watched.modify(self._group.descriptor, 0)
        ready = dict(self.watched.poll(_REST_MILLISECONDS))
        self.watched.modify(self._group.descriptor, select.POLLIN)
        return ready

    def step(self, ready: Collection[int]) -> None:
        """A Sync is received before the drain, and processes are caught up with after it."""
        self._each(ready, partial(_Session.receive, group=self._opened_group))
        since, self._drained_at = self._drained_at, time.monotonic_ns()
        notifications = self._group.read() if self._group else []
        writers = {notification.pid for notification in notifications}
        is_busy = self._drained_at - since < 4 * _REST_MILLISECONDS * 1_000_000
        self._streak = self._streak + 1 if is_busy and writers and writers <= self._writers else 0
        self._writers = writers
        self._processes.catch_up()
        lineage = cache(partial(self._processes.lineage, since=since))
        due = list(self._sessions) if notifications else ready
        self._each(due, partial(_Session.report, notifications=notifications, lineage=lineage))
        if self._listener.fileno() in ready:
            connection = self._listener.accept()[0]
            self._sessions[connection.fileno()] = _Session(connection)
            self.watched.register(connection, select.POLLIN)
        elif self._group and not self._sessions:  # This takes its marks away.
            self.watched.unregister(self._group.descriptor)
            self._group.close()
            self._group = None

    def _each(self, descriptors: Iterable[int], step: Callable[[_Session], None]) -> None:
        for descriptor in filter(self._sessions.__contains__, descriptors):
            try:
                step(self._sessions[descriptor])
            except (OSError, msgspec.DecodeError):  # Its daemon connects again.
                self.watched.unregister(descriptor)
                self._sessions.pop(descriptor).connection.close()


def serve(listener: socket.socket, lifeline: int | None = None) -> None:
    """Serve each daemon that connects, for ever or until the `lifeline` pipe is closed."""
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, -20)  # For where real-time priority is not to be had.
    server = _Server(listener)
    if lifeline is not None:
        server.watched.register(lifeline, select.POLLIN)
    while lifeline not in (ready := server.wait()):
        server.step(ready)


def listen(address: str) -> socket.socket:
    """A socket that only its owner may connect to."""
    with suppress(FileNotFoundError):
        if stat.S_ISSOCK(os.lstat(address).st_mode):
            os.unlink(address)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    os.chmod(address, 0o600)
    listener.listen(1024)
    return listener


if __name__ == "__main__":  # As a child of the daemon, which hands it a socket and holds its stdin open.
    serve(socket.socket(fileno=int(sys.argv[1])), lifeline=sys.stdin.fileno())
