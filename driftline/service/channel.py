"""The daemon's Unix socket: one request and one reply for each connection."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from driftline.schemas.errors import DriftlineError, reason
from driftline.service.requests import Message, Reply, Status
from driftline.statedir.names import StateDir
from driftline.system.files import closing

#: How many seconds to wait for a reply.
_TIMEOUT = 3600
#: A status is answered from memory, so a daemon that takes longer than this has hung.
_STATUS_TIMEOUT = 15


@contextmanager
def socket_address(state: StateDir) -> Iterator[str]:
    """The socket's address. It may be only 107 bytes long, so it goes through a descriptor of the folder."""
    with closing(os.open(state.path, os.O_RDONLY | os.O_DIRECTORY)) as folder:
        yield f"/proc/self/fd/{folder}/{os.path.basename(state.socket)}"


def decode_message(data: bytes) -> Message:
    message: Message = msgspec.convert(json.loads(data), Message)
    return message


def ask_daemon(state: StateDir, message: Message) -> Reply | None:
    """The daemon's reply to a message, or None if no daemon runs on this state directory."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            with socket_address(state) as address:
                connection.connect(address)
        except OSError:
            return None
        try:
            connection.settimeout(_STATUS_TIMEOUT if isinstance(message, Status) else _TIMEOUT)
            # Python's own encoder, because a path may hold bytes that are not UTF-8.
            connection.sendall(json.dumps(msgspec.to_builtins(message)).encode())
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as stream:
                reply = msgspec.json.decode(stream.read(), type=Reply)
        except OSError as error:
            raise DriftlineError(f"the daemon did not answer: {reason(error)}") from None
        except msgspec.DecodeError:
            raise DriftlineError("the daemon stopped before it had answered, or is of another release") from None
    if reply.error is not None:
        raise DriftlineError(reply.error)
    return reply
