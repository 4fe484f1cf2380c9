"""The writes that the helper has reported and that no cycle has read yet, by path."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from driftline.collector.attribution.messages import Process, Write
from driftline.schemas.keys import KeyPath, prefixes

MAX_WRITERS_OF_A_PATH = 1000


class _Writer(NamedTuple):
    serial: str
    covers_below: bool
    #: A process counts as a new writer after it execs a program that may be trusted.
    root_programs: tuple[str, ...]


_UNKNOWN_WRITER = _Writer("", True, ())


class UnreadWrites:
    """Holds, for each path, the last write of each writer, oldest first."""

    def __init__(self) -> None:
        self._writes: dict[KeyPath, dict[_Writer, Write]] = {}
        #: How many writes there are, to all paths together.
        self.count = 0
        #: For each folder, the written paths anywhere below it, so that a lookup need not scan all paths.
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
        writer = _Writer("", write.covers_below, ())
        if write.lineage:
            writer = _Writer(write.lineage[0].serial, write.covers_below, write.lineage[0].root_programs)
        writes = self._writes.setdefault(path, {})
        self.count -= len(writes)
        writes.pop(writer, None)
        writes[writer] = write
        while len(writes) > MAX_WRITERS_OF_A_PATH:
            _forget_oldest_writer(writes)
        self.count += len(writes)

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
            self.count -= len(self._writes[path])
            self._writes[path] = {writer: w for writer, w in self._writes[path].items() if w.heard_at >= before}
            self.count += len(self._writes[path])
            if self._writes[path]:
                continue
            del self._writes[path]
            for folder in _folders_above(path):
                self._below[folder].remove(path)
                if not self._below[folder]:
                    del self._below[folder]


def _forget_oldest_writer(writes: dict[_Writer, Write]) -> None:
    """Replace the oldest writer by an unknown one, so that its write is not attributed to the others."""
    oldest = writes.pop(next(writer for writer in writes if writer != _UNKNOWN_WRITER))
    unknown = writes.get(_UNKNOWN_WRITER, oldest)
    writes[_UNKNOWN_WRITER] = Write(oldest.path, True, max(oldest.heard_at, unknown.heard_at), ())


def in_order(writes: Sequence[Write]) -> list[Write]:
    """Sort writes, oldest first. Each keeps only the trusted paths that its process had in all of its writes.

    Otherwise a trusted program that writes a file would vouch for what its process wrote there before the exec.
    """
    shared: dict[str, set[str]] = {}
    for write in writes:
        if write.lineage:
            writer = write.lineage[0]
            shared.setdefault(writer.serial, set(writer.root_programs)).intersection_update(writer.root_programs)
    ordered = []
    for write in sorted(writes, key=lambda write: write.heard_at):
        if write.lineage and len(paths := shared[write.lineage[0].serial]) < len(write.lineage[0].root_programs):
            writer = replace(write.lineage[0], root_programs=tuple(sorted(paths)))
            ordered.append(replace(write, lineage=(writer, *write.lineage[1:])))
        else:
            ordered.append(write)
    return ordered


def _folders_above(path: KeyPath) -> Iterator[KeyPath]:
    return (folder for folder in prefixes(path) if folder != path)
