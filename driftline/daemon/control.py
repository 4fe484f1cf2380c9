"""Answer commands on the state directory's Unix socket. Only the directory's owner can reach it."""

import logging
import os
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

import msgspec

from driftline.schemas.errors import DriftlineError, StoreError, reason
from driftline.service.channel import decode_message, socket_address
from driftline.service.requests import Message, Reply
from driftline.statedir.names import StateDir
from driftline.system.repeating import Repeater, Task

log = logging.getLogger(__name__)

_CLIENT_TIMEOUT = 60
_RETRY_INTERVAL = 0.1


def _peer_pid(connection: socket.socket) -> int:
    """The peer's process id in the daemon's own namespace, or 0 if it has none there."""
    layout = struct.Struct("iII")
    pid, _, _ = layout.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size))
    return int(pid)


class ControlSocket:
    def __init__(self, state: StateDir, handle: Callable[[Message, int], Reply]) -> None:
        """`handle` gets each message with the id of the process that sent it."""
        self._path = state.socket
        self._handle = handle
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            with suppress(FileNotFoundError):
                os.unlink(self._path)
            with socket_address(state) as address:
                self._listener.bind(address)
            os.chmod(self._path, 0o600)
        except OSError as error:
            raise StoreError(f"cannot create {self._path}: {reason(error)}") from None
        self._listener.listen(64)
        self._accept = Task("accepting commands", self._accept_one)
        self._thread = Repeater("control", self._step)
        self._thread.start()

    def _step(self) -> float:
        self._accept.run()  # It fails while the process is out of descriptors or threads.
        return _RETRY_INTERVAL if self._accept.failure else 0

    def _accept_one(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            if self._thread.stopping.is_set():
                return
            raise
        threading.Thread(target=self._answer, args=(connection,), daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(OSError), connection.makefile("rb") as stream:
            connection.settimeout(_CLIENT_TIMEOUT)
            connection.sendall(msgspec.json.encode(self._reply(stream.read(), _peer_pid(connection))))

    def _reply(self, data: bytes, sender: int) -> Reply:
        try:
            message = decode_message(data)
        except (ValueError, msgspec.ValidationError):
            return Reply(error="the daemon does not understand this request: restart it after an upgrade")
        try:
            return self._handle(message, sender)
        except DriftlineError as error:
            return Reply(error=str(error))
        except Exception as error:
            log.exception("a request failed: %s", type(error).__name__)
            return Reply(error=f"internal error in the daemon: {type(error).__name__}; its log has more")

    def close(self) -> None:
        self._thread.stop()
        with suppress(OSError):
            os.unlink(self._path)
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
