"""The attribution helper: the one process that needs CAP_SYS_ADMIN. It opens no watched file and no port."""

import os
import resource
import select
import socket
import stat
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from driftline.collector.attribution.marked_tree import MarkedTree
from driftline.collector.attribution.messages import Watch
from driftline.collector.attribution.peers import user_at
from driftline.collector.attribution.recorder import REST_MILLISECONDS, Recorder
from driftline.collector.attribution.session import BadRequest, Session, refuse

_MOST_SESSIONS = 4096
#: The helper needs these for itself, to list folders and to read /proc.
_SPARE_DESCRIPTORS = 32


def _set_urgent(is_urgent: bool) -> None:
    """Take the lowest real-time priority: a short-lived writer is named only if the helper runs before it exits."""
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_RR if is_urgent else os.SCHED_OTHER, os.sched_param(int(is_urgent)))


def _room_for_sessions() -> int:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = min(hard_limit, _MOST_SESSIONS + _SPARE_DESCRIPTORS)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))
    return limit - _SPARE_DESCRIPTORS


class _Server:
    """While no tree is watched it has no recorder, and so only a peer can wake it."""

    def __init__(self, listener: socket.socket, socket_file: int | None) -> None:
        self._listener, self._socket_file = listener, socket_file
        self._sessions: dict[int, Session] = {}
        self._most_sessions = _room_for_sessions()
        self._recorder: Recorder | None = None
        self.watched = select.poll()
        self.watched.register(listener, select.POLLIN)

    def wait(self) -> Collection[int]:
        """The descriptors that are ready. A Sync ends a rest, and so does any process that starts or exits."""
        if self._recorder and self._recorder.is_behind:
            return dict(self.watched.poll(0))
        if self._recorder is None or not self._recorder.is_flooded:
            return dict(self.watched.poll())
        self.watched.modify(self._recorder.group.descriptor, 0)
        ready = dict(self.watched.poll(REST_MILLISECONDS))
        self.watched.modify(self._recorder.group.descriptor, select.POLLIN)
        return ready

    def step(self, ready: Collection[int]) -> None:
        """A Sync is received before the kernel's queues are read, and answered after that."""
        asking = [descriptor for descriptor in ready if descriptor in self._sessions]
        for descriptor in asking:
            with self._serving(descriptor) as session:
                session.receive(self._mark)
        trees = ((descriptor, each.tree) for descriptor, each in self._sessions.items() if each.tree is not None)
        reports = self._recorder.read(trees) if self._recorder else {}
        for descriptor in {*asking, *reports} & self._sessions.keys():
            with self._serving(descriptor) as session:
                session.send(reports.get(descriptor, ()))
        if self._listener.fileno() in ready:
            self._accept()
        if self._recorder and all(session.tree is None for session in self._sessions.values()):
            for descriptor in self._recorder.descriptors:
                self.watched.unregister(descriptor)
            self._recorder.close()
            self._recorder = None
            _set_urgent(False)

    def _mark(self, request: Watch) -> MarkedTree:
        if self._recorder is None:
            self._recorder = Recorder()
            for descriptor in self._recorder.descriptors:
                self.watched.register(descriptor, select.POLLIN)
        _set_urgent(False)  # To mark a large tree takes long.
        try:
            return self._recorder.mark(request)
        finally:
            _set_urgent(True)

    def _accept(self) -> None:
        connection = self._listener.accept()[0]
        allowed = {0, os.geteuid()}
        if self._socket_file is not None:
            allowed.add(os.fstat(self._socket_file).st_uid)
        if user_at(connection) not in allowed:
            refuse(connection, "the helper serves only root, its own user and the owner of its socket")
        elif len(self._sessions) >= self._most_sessions:
            refuse(connection, f"the helper serves {self._most_sessions:,} trees already, which is its most")
        else:
            self._sessions[connection.fileno()] = Session(connection)
            self.watched.register(connection, select.POLLIN)

    @contextmanager
    def _serving(self, descriptor: int) -> Iterator[Session]:
        """A session that fails is ended, and its daemon connects again."""
        try:
            yield self._sessions[descriptor]
        except BadRequest as error:
            refuse(self._end(descriptor), str(error))
        except OSError:
            self._end(descriptor).close()

    def _end(self, descriptor: int) -> socket.socket:
        self.watched.unregister(descriptor)
        return self._sessions.pop(descriptor).connection


def serve(listener: socket.socket, lifeline: int | None = None) -> None:
    """Serve each daemon that connects, for ever or until the `lifeline` pipe from the parent is closed."""
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, -20)  # For where real-time priority is not to be had.
    if lifeline is None:  # A service's socket may be handed to the daemon's user with chown.
        server = _Server(listener, os.open(listener.getsockname(), os.O_PATH | os.O_NOFOLLOW))
    else:
        server = _Server(listener, None)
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
