"""The mount points of this process. The kernel says when they change, so asking costs one poll."""

import os
import re
import select
import threading
from collections.abc import Hashable
from functools import cache, lru_cache


class _MountTable:
    def __init__(self) -> None:
        self._descriptor = os.open("/proc/self/mountinfo", os.O_RDONLY)
        self._poll = select.poll()
        self._poll.register(self._descriptor, select.POLLPRI)
        self._lock = threading.Lock()
        self._mounts = self._read()

    def current(self) -> frozenset[tuple[str, int]]:
        with self._lock:
            if self._poll.poll(0):
                self._mounts = self._read()
            return self._mounts

    def _read(self) -> frozenset[tuple[str, int]]:
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(0)
            lines = [line.split(b" ") for line in file]
        return frozenset((os.fsdecode(_unescaped(words[4])), int(words[0])) for words in lines)


def _unescaped(path: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), path)


_table = cache(_MountTable)


def all_mounts() -> frozenset[tuple[str, int]]:
    """The path and the id of every mount. It returns the same object until something is mounted or unmounted."""
    return _table().current()


def mounts_of(root: str) -> frozenset[tuple[str, int]]:
    """The path and the id of each mount above or inside a tree, except the root file system."""
    return _mounts_around(os.path.realpath(root), all_mounts())


@lru_cache(maxsize=64)
def _mounts_around(top: str, mounts: frozenset[tuple[str, int]]) -> frozenset[tuple[str, int]]:
    return frozenset(
        (place, number) for place, number in mounts if place != "/" and os.path.commonpath((top, place)) in (top, place)
    )


def identity_of(path: str) -> Hashable:
    """A value that changes when a tree's root is replaced or its mounts change. Neither raises a file event."""
    try:
        info = os.stat(path)
    except OSError:
        return None
    return os.path.realpath(path), info.st_dev, info.st_ino, mounts_of(path)
