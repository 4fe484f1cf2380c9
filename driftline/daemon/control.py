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

log = logging.getLogger(__name__)

_CLIENT_PATIENCE = 60
_RETRY = 0.1


def _process_behind(connection: socket.socket) -> int:
    """The peer's process id in the daemon's own namespace, or 0 if it has none there."""
    layout = struct.Struct("iII")
    pid, _, _ = layout.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size))
    return int(pid)


class Control:
    def __init__(self, state: StateDir, handle: Callable[[Message, int], Reply]) -> None:
        """`handle` gets each message with the id of the process that has sent it."""
        self._path = state.socket
        self._handle = handle
        self._closed = threading.Event()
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
        threading.Thread(target=self._accept, name="control", daemon=True).start()

    def _accept(self) -> None:
        failure = None
        while not self._closed.is_set():
            try:
                threading.Thread(target=self._answer, args=(self._listener.accept()[0],), daemon=True).start()
                failure = None
            except (OSError, RuntimeError) as error:  # Out of descriptors or of threads, for now.
                if not self._closed.wait(_RETRY) and str(error) != failure:
                    log.error("cannot take a command, and will try again: %s", error)
                failure = str(error)

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(OSError), connection.makefile("rb") as stream:
            connection.settimeout(_CLIENT_PATIENCE)
            connection.sendall(msgspec.json.encode(self._reply(stream.read(), _process_behind(connection))))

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
        self._closed.set()
        with suppress(OSError):
            os.unlink(self._path)
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
