"""Speed up the read of an uncached tree: have the kernel prefetch all files of a folder before the first is read."""

import os
import resource
from collections.abc import Collection

from driftline.system.files import OPEN_FILE

#: How much of each file is prefetched. The kernel's own read-ahead covers the rest.
_FIRST_BYTES = 1 << 18
#: The most files to prefetch at once. With more, the first could be evicted before they are read.
_MOST_FILES = 2000


class ReadAhead:
    """Prefetches only while reads reach the disk. On a cached tree it costs one system call for each folder."""

    def __init__(self) -> None:
        self._blocks = _blocks_read()

    def prepare(self, folder: int, names: Collection[str]) -> None:
        if len(names) < 2:
            return
        before, self._blocks = self._blocks, _blocks_read()
        if before == self._blocks:
            return
        for name in list(names)[:_MOST_FILES]:
            try:
                descriptor = os.open(name, OPEN_FILE, dir_fd=folder)
                try:
                    os.posix_fadvise(descriptor, 0, _FIRST_BYTES, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)
            except OSError:  # The reader reports it.
                continue


def _blocks_read() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
