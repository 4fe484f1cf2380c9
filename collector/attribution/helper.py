"""The attribution helper: the one process that needs CAP_SYS_ADMIN. It opens no watched file and no port."""

import errno
import os
import select
import socket
import stat
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial

import msgspec
from msgspec import Struct

from driftline.collector.attribution import fanotify
from driftline.collector.attribution.fanotify import Notification
from driftline.collector.attribution.marked_tree import MarkedTree
from driftline.collector.attribution.messages import Failed, Sync, Watch, Watching, Write, encode_line
from driftline.collector.attribution.processes import Processes
from driftline.schemas.errors import reason

_SEND_PATIENCE = 10


def _set_urgent(is_urgent: bool) -> None:
    """Take the lowest real-time priority: a short-lived writer is named only if the helper runs before it exits."""
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_RR if is_urgent else os.SCHED_OTHER, os.sched_param(int(is_urgent)))


class _Session:
    """The daemon's connection for one tree."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.tree: MarkedTree | None = None
        self._unread = b""
        self._replies: list[Struct] = []
        self._notifications: list[Notification] = []
        #: What was last taken from the kernel happened after the first of these times.
        self._drained_at = (0, 0)
        connection.settimeout(_SEND_PATIENCE)

    def receive(self) -> None:
        if not (data := self.connection.recv(1 << 16)):
            raise ConnectionResetError
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            message = msgspec.json.decode(line, type=Watch | Sync)
            self._replies.append(self._watch(message) if isinstance(message, Watch) else message)

    def _watch(self, message: Watch) -> Struct:
        self._drained_at = (0, time.monotonic_ns())
        _set_urgent(False)  # To mark a large tree takes long.
        try:
            self.tree = self.tree or MarkedTree(message.root, set(message.excluded), message.only)
        except OSError as error:
            causes = {
                errno.EPERM: "the helper lacks CAP_SYS_ADMIN, or a container forbids fanotify",
                errno.EINVAL: "it needs Linux 5.17 or later",
            }
            return Failed(causes.get(error.errno or 0, f"fanotify cannot watch the tree: {reason(error)}"))
        finally:
            _set_urgent(True)
        return Watching()

    def drain(self) -> None:
        if self.tree:
            self._drained_at = (self._drained_at[1], time.monotonic_ns())
            self._notifications = self.tree.fanotify.read()

    def report(self, processes: Processes) -> None:
        messages: list[Struct] = []
        if self.tree and self._notifications:
            lineage, now = cache(partial(processes.lineage, since=self._drained_at[0])), time.monotonic_ns()
            touches = dict.fromkeys(self.tree.touches(self._notifications))
            messages += (Write(touch.path, touch.covers_below, now, lineage(touch.pid)) for touch in touches)
            if any(notification.mask & fanotify.OVERFLOW for notification in self._notifications):
                messages.append(Failed("events were lost"))
        messages, self._replies, self._notifications = messages + self._replies, [], []
        if messages:
            self.connection.sendall(b"".join(map(encode_line, messages)))

    def close(self) -> None:
        self.connection.close()
        if self.tree:
            self.tree.fanotify.close()


def serve(listener: socket.socket, lifeline: int | None = None) -> None:
    """Serve each daemon that connects, for ever or until the `lifeline` pipe is closed."""
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, -20)  # For where real-time priority is not to be had.
    processes, sessions = Processes(), list[_Session]()
    always = [listener.fileno(), *([processes.connector.fileno()] if processes.connector else [])]
    while True:
        watched = select.poll()
        for descriptor in (*always, *([] if lifeline is None else [lifeline])):
            watched.register(descriptor, select.POLLIN)
        for session in sessions:
            watched.register(session.connection, select.POLLIN)
            if session.tree:
                watched.register(session.tree.fanotify.descriptor, select.POLLIN)
        ready = dict(watched.poll())
        if lifeline in ready:
            return
        # A Sync is received before the drain, and processes are caught up with after it.
        _each([s for s in sessions if s.connection.fileno() in ready], sessions, _Session.receive)
        _each(sessions, sessions, _Session.drain)
        processes.catch_up()
        _each(sessions, sessions, partial(_Session.report, processes=processes))
        if listener.fileno() in ready:
            sessions.append(_Session(listener.accept()[0]))


def _each(chosen: Iterable[_Session], sessions: list[_Session], step: Callable[[_Session], None]) -> None:
    for session in list(chosen):
        try:
            step(session)
        except (OSError, msgspec.DecodeError):  # Its daemon connects again.
            session.close()
            sessions.remove(session)


def listen(address: str) -> socket.socket:
    """A socket that only its owner may connect to."""
    with suppress(FileNotFoundError):
        if stat.S_ISSOCK(os.lstat(address).st_mode):
            os.unlink(address)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    os.chmod(address, 0o600)
    listener.listen()
    return listener


if __name__ == "__main__":  # As a child of the daemon, which hands it a socket and holds its stdin open.
    serve(socket.socket(fileno=int(sys.argv[1])), lifeline=sys.stdin.fileno())
