"""Read and write what an inode holds beside its mode and its owners: xattrs, and the flags of chattr."""

import errno
import fcntl
import os
import struct
import sys

Xattrs = tuple[tuple[str, bytes], ...]

ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
CAPABILITY = "security.capability"

#: The flags that root or a file's owner may set on any file system, by chattr's letter and by their bit.
FLAG_NAMES = {
    "immutable": ("i", 0x10),
    "append_only": ("a", 0x20),
    "no_dump": ("d", 0x40),
    "no_atime": ("A", 0x80),
    "sync": ("S", 0x08),
}
#: With one of these flags a file cannot be replaced, not even by root.
LOCKS = 0x10 | 0x20

_KNOWN_FLAGS = sum(bit for _, bit in FLAG_NAMES.values())
# FS_IOC_GETFLAGS and FS_IOC_SETFLAGS. Their numbers hold the size of a long, although they pass an int.
_GET_FLAGS = 0x80006601 | struct.calcsize("l") << 16
_SET_FLAGS = 0x40006602 | struct.calcsize("l") << 16
_UNSUPPORTED = (errno.ENOTSUP, errno.ENOTTY, errno.ENOSYS, errno.EINVAL)


def read_xattrs(file: int | str) -> Xattrs:
    """The xattrs of a descriptor or a path. A symlink is not followed."""
    follow = isinstance(file, int)
    try:
        names = os.listxattr(file, follow_symlinks=follow)
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return ()
        raise
    return tuple((name, os.getxattr(file, name, follow_symlinks=follow)) for name in sorted(names)) if names else ()


def path_in(folder: int, name: str) -> str:
    """A path to an entry of an open folder, for the xattr calls, which take no `dir_fd`."""
    return f"/proc/self/fd/{folder}/{name}"


def read_flags(descriptor: int) -> int:
    return _all_flags(descriptor) & _KNOWN_FLAGS


def write_flags(descriptor: int, flags: int) -> None:
    """Set the flags of FLAG_NAMES, and leave those that the file system keeps for itself."""
    present = _all_flags(descriptor)
    if present & _KNOWN_FLAGS != flags:
        fcntl.ioctl(descriptor, _SET_FLAGS, struct.pack("I4x", present & ~_KNOWN_FLAGS | flags))


def _all_flags(descriptor: int) -> int:
    try:
        return int.from_bytes(fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8))[:4], sys.byteorder)
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return 0
        raise
