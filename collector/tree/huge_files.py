"""Hash huge files on a thread of their own, so that a target's other events do not wait for them."""

import hashlib
import os
import stat
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from driftline.collector.signatures import signature
from driftline.collector.tree.reader import Checksums
from driftline.schemas.keys import KeyPath
from driftline.system.files import OPEN_FILE, closing, open_below

#: Hashing this much takes some 30 ms.
HUGE = 32 << 20


class HugeFiles:
    def __init__(self, root: str, notify: Callable[[KeyPath], None]) -> None:
        """`notify` is called with each path once it has been hashed, so that the path is read again."""
        self._root, self._notify = root, notify
        self._lock = threading.Lock()
        self._waiting: deque[KeyPath] = deque()
        #: For each path: the signature that it had before it was hashed, and its checksum, unless that failed.
        self._hashed: dict[KeyPath, tuple[int, Checksums]] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)

    def checksums_for(self, path: KeyPath, info: os.stat_result) -> Checksums | None:
        """Take the finished checksum of a path. If there is none yet, start hashing and return None."""
        with self._lock:
            if path not in self._hashed:
                if path not in self._waiting:
                    self._waiting.append(path)
                    if len(self._waiting) == 1:
                        threading.Thread(target=self._work, name="hashing", daemon=True).start()
                return None
            before, checksums = self._hashed.pop(path)
        # A file that has changed again is queued, but this checksum is used: one that always grows must show too.
        if before != signature(info):
            self._notify(path)
        return checksums

    def _work(self) -> None:
        while True:
            path = self._waiting[0]
            hashed = self._hash(path)
            with self._lock:
                self._hashed[self._waiting.popleft()] = hashed
                self._notify(path)
                if not self._waiting:
                    return

    def _hash(self, path: KeyPath) -> tuple[int, Checksums]:
        with (
            suppress(OSError),  # The read that follows reports it.
            closing(os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)) as root,
            closing(open_below(root, path[:-1])) as folder,
            open(os.open(path[-1], OPEN_FILE, dir_fd=folder), "rb", buffering=0) as file,
        ):
            if stat.S_ISREG((info := os.fstat(file.fileno())).st_mode):
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                return signature(info), {(info.st_dev, info.st_ino): f"sha256:{digest}"}
        return 0, {}
