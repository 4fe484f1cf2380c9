"""Signatures: tell from its metadata alone whether a file has changed since it was read."""

import os
import stat
from operator import attrgetter

from driftline.schemas.keys import KeyPath
from driftline.system.files import OPEN_FOLDER, open_below
from driftline.system.inodes import read_flags, read_xattrs

#: The signature of a file that must be read again whatever its metadata says.
UNTRUSTED = 0
#: In the signatures of a folder's entries, the key under which the folder's own xattrs and flags have theirs.
ITSELF = "."
_FILE_SIGNATURE = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def signature(info: os.stat_result) -> int:
    """A number that changes when a file does. For a folder it leaves out the times, which change with its entries."""
    if stat.S_ISDIR(info.st_mode):
        return hash((info.st_ino, info.st_dev, info.st_mode, info.st_uid, info.st_gid))
    return hash(_FILE_SIGNATURE(info))


def extended_signature(folder: int) -> int:
    return hash((read_xattrs(folder), read_flags(folder)))


def trusted_signature(info: os.stat_result, read_at_ns: int) -> int:
    """A file's signature, unless it changed within a clock tick of being read: it could change again unseen."""
    tick = _TICK_NS if info.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    return UNTRUSTED if abs(read_at_ns - info.st_ctime_ns) < tick else signature(info)


def signatures_in(root: int, path: KeyPath) -> tuple[dict[str, int], set[str]]:
    """The signature of each entry of a folder, and which of them are folders. A rescan spends its time here."""
    found, folders, joined = {}, set(), "/".join(path)
    # One open() is faster. It may follow a link that replaced a parent folder, but that only makes a path look stale.
    descriptor = os.open(joined, OPEN_FOLDER, dir_fd=root) if 0 < len(joined) < 1000 else open_below(root, path)
    try:
        found[ITSELF] = extended_signature(descriptor)
        for name in os.listdir(descriptor):
            try:
                info = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            if stat.S_ISDIR(info.st_mode):
                folders.add(name)
                found[name] = signature(info)
            else:
                found[name] = hash(_FILE_SIGNATURE(info))
    finally:
        os.close(descriptor)
    return found, folders


def signature_at(path: str) -> int | None:
    """A number that changes when a file does, or when a folder gains or loses an entry. None if it is missing."""
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return hash((info.st_ino, info.st_size, info.st_ctime_ns))
