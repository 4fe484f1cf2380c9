"""The daemon's end of the line to the attribution helper: who has written to which path of one tree."""

import socket
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import msgspec

from driftline.collector.attribution.messages import Failed, Sync, Watch, Watching, Write, encode_line
from driftline.collector.attribution.unread_writes import UnreadWrites, in_order
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import KeyPath, prefixes

_RECONNECT_EVERY = 2.0
_MARKING_PATIENCE = 0.5
#: No change waits longer than this to be read, in nanoseconds.
_LONGEST_SETTLING = 2_500_000_000
#: A write that no read has asked about for this long has changed nothing that is read.
_KEPT_UNREAD = 60_000_000_000
_MOST_PATHS, _MOST_WRITES = 200_000, 400_000

#: Connects to the helper. Raises DriftlineError with the reason why there is none.
Connect = Callable[[], socket.socket]


class Witness:
    """The target's own thread calls it. A thread of its own takes the helper's messages."""

    def __init__(self, connect: Connect, watch: Watch, on_loss: Callable[[], None]) -> None:
        self._connect, self._on_loss = connect, on_loss
        self._watch = watch
        self._connection: socket.socket | None = None
        self._heard = threading.Condition()
        self._writes = UnreadWrites()
        self._asked = self._answered = 0
        self._tried_at = -_RECONNECT_EVERY
        #: Whether each change that is still to be read was made while the helper was listening.
        self._is_complete = False
        self._in_step_since = 0
        #: Why attribution is off.
        self.failure: str | None = "the helper is starting"

    def start(self) -> None:
        """Connect, and give the helper a moment to mark a tree of the usual size."""
        self.poll(is_behind=True, is_idle=False)
        with self._heard:
            self._heard.wait_for(lambda: self._connection is None or self.failure is None, _MARKING_PATIENCE)

    def poll(self, is_behind: bool, is_idle: bool) -> None:
        """`is_idle` says that every change so far has been read; `is_behind`, that even old ones may not have been."""
        if self._connection is None and time.monotonic() - self._tried_at > _RECONNECT_EVERY:
            self._tried_at = time.monotonic()
            self._open()
        with self._heard:
            if self.failure or self._asked != self._answered or is_behind:
                self._in_step_since = time.monotonic_ns()
                return
            now = time.monotonic_ns()
            self._is_complete = self._is_complete or is_idle or self._in_step_since < now - _LONGEST_SETTLING
            if is_idle:
                self._writes.forget(list(self._writes), now - _KEPT_UNREAD)

    def _open(self) -> None:
        try:
            connection = self._connect()
            connection.sendall(encode_line(self._watch))
        except (DriftlineError, OSError) as error:
            self.failure = str(error)
            return
        self._connection, self._answered = connection, self._asked
        threading.Thread(target=self._listen, args=(connection,), name="attribution", daemon=True).start()

    def _listen(self, connection: socket.socket) -> None:
        failure, decoder = "the helper has stopped", msgspec.json.Decoder(Write | Sync | Watching | Failed)
        with connection, suppress(OSError, msgspec.DecodeError), connection.makefile("rb") as lines:
            for message in map(decoder.decode, lines):
                if isinstance(message, Failed):
                    failure = message.reason
                    break
                self._take(message)
        with self._heard:
            self.failure, self._is_complete, self._connection = failure, False, None
            self._writes = UnreadWrites()
            self._heard.notify_all()
        self._on_loss()

    def _take(self, message: Write | Sync | Watching) -> None:
        with self._heard:
            if isinstance(message, Write):
                self._writes.add(message)
                if len(self._writes) > _MOST_PATHS or self._writes.count > _MOST_WRITES:
                    self._writes, self._is_complete, self._in_step_since = UnreadWrites(), False, time.monotonic_ns()
                return
            if isinstance(message, Sync):
                self._answered = message.number
            else:
                self.failure = None
            self._heard.notify_all()

    def sync(self, patience: float) -> bool:
        """Wait until every write so far has been heard of. A helper that is late once is not waited for again."""
        with self._heard:
            if not self._is_complete or self._connection is None:
                return False
            self._asked += 1
            with suppress(OSError):
                self._connection.send(encode_line(Sync(self._asked)), socket.MSG_DONTWAIT)
            self._heard.wait_for(lambda: self._answered == self._asked or self._connection is None, patience)
            if self._answered != self._asked:
                self._is_complete, self._in_step_since = False, time.monotonic_ns()
            return self._is_complete

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    @property
    def why_off(self) -> str | None:
        if self.failure or self._is_complete:
            return self.failure
        return (
            "the helper does not answer" if self._asked != self._answered else "changes from before it are being read"
        )

    def writes_to(self, place: KeyPath) -> list[Write]:
        with self._heard:
            found = [
                write
                for path in prefixes(place)
                for write in self._writes.at(path)
                if path == place or write.covers_below
            ]
        return in_order(found)

    def writes_where(self, is_meant: Callable[[KeyPath], bool]) -> list[Write]:
        with self._heard:
            found = [write for path in self._writes if is_meant(path) for write in self._writes.at(path)]
        return in_order(found)

    def have_been_read(self, scopes: Collection[KeyPath], began: int) -> list[KeyPath]:
        """Forget the writes that a read has seen. Returns the paths that may have been written to during it."""
        with self._heard:
            paths = self._writes.paths_within(scopes)
            self._writes.forget(paths, began)
            return [path for path in paths if self._writes.at(path)]

    def stop(self) -> None:
        if connection := self._connection:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
