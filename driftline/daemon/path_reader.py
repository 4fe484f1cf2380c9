"""Turn a batch of a tree's changed paths into one cycle, without letting huge or busy files delay the others."""

import os
import stat
from collections.abc import Callable, Container
from contextlib import suppress

from driftline.collector.layouts.tree_source import TreeSource
from driftline.collector.source import Request
from driftline.collector.tree.change_queue import ChangeQueue
from driftline.collector.tree.huge_files import HUGE, HugeFiles
from driftline.collector.tree.reader import Progress
from driftline.daemon.busy_files import BusyFiles
from driftline.engine.causes import CycleCause
from driftline.schemas.history import Commit
from driftline.schemas.keys import KeyPath

#: The most paths that one cycle reads.
BATCH_SIZE = 2000


class PathReader:
    def __init__(
        self,
        source: TreeSource,
        root: str,
        changes: ChangeQueue,
        busy_files: BusyFiles,
        cycle: Callable[[Request, CycleCause], Commit | None],
    ) -> None:
        self._source, self._changes, self._busy_files, self._cycle = source, changes, busy_files, cycle
        self._root = root
        self._huge_files = HugeFiles(self._root, changes.add)

    @property
    def is_hashing(self) -> bool:
        """Whether a huge file is being hashed on another thread. It is queued again when that is done."""
        return self._huge_files.is_busy

    def read(self, paths: list[KeyPath], skip: Container[KeyPath], interrupt: Progress | None) -> Commit | None:
        """Read the `paths` that are not in `skip`, and the links to any of them. Returns what was committed."""
        to_read = self._source.hard_links_of(paths)
        sizes: dict[KeyPath, int] = {}
        checksums: dict[tuple[int, int], str] = {}
        for path in paths:
            if path in skip:
                continue
            if info := self._stat_of_compared_file(path):
                sizes[path] = info.st_size
                if info.st_size >= HUGE:
                    hashed = self._huge_files.checksums_for(path, info)
                    if hashed is None:
                        continue
                    checksums.update(hashed)
            to_read.append(path)
        if not to_read:
            return None

        self._source.inputs_changed()  # Waits for a record that is being saved: a deploy must be judged by it.
        unannounced = self._changes.unannounced()
        cause = CycleCause("rescan" if unannounced else "event", unannounced=unannounced, always=False)
        self._source.reader.checksums = checksums
        commit = self._cycle(Request(to_read, self._changes.accept, interrupt), cause)
        self._source.reader.checksums = {}
        if commit:
            self._busy_files.count_changes(sizes, commit)
        return commit

    def _stat_of_compared_file(self, path: KeyPath) -> os.stat_result | None:
        """The result of `lstat`, if the path is a regular file that is not ignored."""
        with suppress(OSError):
            info = os.lstat(os.path.join(self._root, *path))
            if stat.S_ISREG(info.st_mode) and not self._source.selection.is_ignored(path, is_folder=False):
                return info
        return None
