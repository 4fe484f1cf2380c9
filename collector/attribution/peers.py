"""Find out which user is at the other end of a Unix socket between the daemon and the helper."""

import socket
import struct

_CREDENTIALS = struct.Struct("=iII")


def user_at(connection: socket.socket) -> int:
    """The peer's effective user, as the kernel noted it when the peer connected or began to listen."""
    _, uid, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return int(uid)
