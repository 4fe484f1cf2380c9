"""Take `-` or a shell's <(...) where a command expects the path of a document."""

import os
import stat

from driftline.collector.feeds.ingest import read_handed_in


def is_pipe(path: str | None) -> bool:
    if path is None:
        return False
    if path in ("-", "/dev/stdin"):
        return True
    try:
        return stat.S_ISFIFO(os.stat(path).st_mode) and os.path.abspath(path).startswith(("/dev/", "/proc/"))
    except OSError:
        return False


def rereadable(path: str | None) -> str | None:
    """Copy a pipe into memory, and return a path at which it can be read again. Any other path is unchanged."""
    if path is None or not is_pipe(path):
        return path
    descriptor = os.memfd_create("record")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(read_handed_in(path))
    return f"/proc/self/fd/{descriptor}"
