"""The writes that the helper has told of and that no read has seen yet, by path."""

import os
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from driftline.collector.attribution.messages import Process, Write
from driftline.schemas.keys import KeyPath, prefixes


class UnreadWrites:
    """Of each path it keeps each writer's last write."""

    def __init__(self) -> None:
        self._writes: dict[KeyPath, dict[str, Write]] = {}
        #: For each folder, the written paths anywhere below it, so that a read costs no more than it has read.
        self._below: dict[KeyPath, set[KeyPath]] = {}
        self._last_lineage: tuple[Process, ...] = ()

    def __len__(self) -> int:
        return len(self._writes)

    def __iter__(self) -> Iterator[KeyPath]:
        return iter(self._writes)

    def add(self, write: Write) -> None:
        path = tuple(os.fsdecode(write.path).split("/")) if write.path else ()
        if path not in self._writes:
            for folder in _folders_above(path):
                self._below.setdefault(folder, set()).add(path)
        if write.lineage == self._last_lineage:  # A burst would otherwise hold one copy for each path.
            write = replace(write, lineage=self._last_lineage)
        self._last_lineage = write.lineage
        writer = f"{write.lineage[0].serial if write.lineage else ''} {write.covers_below}"
        self._writes.setdefault(path, {})[writer] = write

    def at(self, path: KeyPath) -> Collection[Write]:
        return self._writes.get(path, {}).values()

    def paths_within(self, scopes: Iterable[KeyPath]) -> set[KeyPath]:
        found: set[KeyPath] = set()
        for scope in scopes:
            found.update(self._below.get(scope, ()))
            if scope in self._writes:
                found.add(scope)
        return found

    def forget(self, paths: Iterable[KeyPath], before: int) -> None:
        for path in paths:
            self._writes[path] = {writer: w for writer, w in self._writes[path].items() if w.heard_at >= before}
            if self._writes[path]:
                continue
            del self._writes[path]
            for folder in _folders_above(path):
                self._below[folder].remove(path)
                if not self._below[folder]:
                    del self._below[folder]


def _folders_above(path: KeyPath) -> Iterator[KeyPath]:
    return (folder for folder in prefixes(path) if folder != path)
