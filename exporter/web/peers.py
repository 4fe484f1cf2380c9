"""Ask the kernel which user holds the other end of a loopback connection."""

import socket
import struct

#: An IP address as text, and a port.
Endpoint = tuple[str, int]

# The messages of sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST_FLAG = 4, 20, 1
_ALL_STATES, _NO_COOKIE = 0xFFFFFFFF, b"\xff" * 8
_LISTENING = 10
#: The length, the type, the flags, the sequence number and the sender.
_HEADER = struct.Struct("=IHHII")
#: The family, the protocol and the states; then both ports, both addresses, the interface and the cookie.
_REQUEST = struct.Struct("=BBxxI4s16s16s4x8s")
#: The fields of the reply that are used: the socket's state, its user and its inode.
_REPLY = struct.Struct("=xB62xII")


def user_at(client: Endpoint, server: Endpoint) -> int | None:
    """The uid of whoever opened the client's socket. None if it is closed by now, or if the kernel does not say."""
    family = socket.AF_INET6 if ":" in server[0] else socket.AF_INET
    try:
        ports = struct.pack("!HH", client[1], server[1])
        addresses = (socket.inet_pton(family, host) for host, _ in (client, server))
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ALL_STATES, ports, *addresses, _NO_COOKIE)
        header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _REQUEST_FLAG, 0, 0)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + request)
            answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _REPLY.unpack_from(answer, _HEADER.size)
    # A socket that its owner has closed has no inode, and passes for root's. Where the connection is gone
    # altogether, the kernel answers with any listener on that port.
    return None if inode == 0 or state == _LISTENING else int(uid)
