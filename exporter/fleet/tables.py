"""The tables for query engines: snapshots, changes and episodes, partitioned by host, target and day.

A day's last file is replaced by a longer one until it is full. So there are few files, and no row is ever in two.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow

from driftline.exporter.fleet.destination import Destination, StoredFile, folder_of
from driftline.exporter.fleet.journal import Notes
from driftline.exporter.fleet.parquet import Damaged, joined, read_whole, write_groups
from driftline.schemas.fleet import store_id_of

_PART = re.compile(r"part-(\w+)-(\d+)-(\d+)\.parquet")
#: A file with this many rows is not added to again.
_FULL = 20_000


class TableFile(NamedTuple):
    history_id: str
    #: Its first snapshot and its last. A file that may grow has 0 for the last.
    first: int
    last: int
    entry: StoredFile


def table_files(destination: Destination, table: str, **partitions: str) -> list[TableFile]:
    matches = ((_PART.fullmatch(entry.name), entry) for entry in destination.files(folder_of(table, **partitions)))
    return [TableFile(match[1], int(match[2]), int(match[3]), entry) for match, entry in matches if match]


def file_path(folder: str, day: str, history_id: str, first: int) -> str:
    return f"{folder}/day={day}/part-{history_id}-{first:012d}-{0:012d}.parquet"


class DailyFiles:
    """The files of one history's target in one table."""

    def __init__(
        self, destination: Destination, table: str, host: str, target: str, history_id: str, notes: Notes
    ) -> None:
        self._destination, self._history_id = destination, history_id
        self._folder = folder_of(table, host=host, target=target)
        self._growing: StoredFile | None = None
        self._rows: Any = None
        #: The number of the last snapshot that the files hold.
        self.last = 0
        files = table_files(destination, table, host=host, target=target)
        if own := [file for file in files if file.history_id == history_id]:
            self.last, self._rows = self._end_of(max(own))
            self._growing = None if self._rows is None else max(own).entry
        elif notes.forked_after:
            # What came before the fork is in the files of the history that it forked from.
            related = {file.history_id: file for file in sorted(files) if _is_related(file.history_id, history_id)}
            ends = (self._end_of(file)[0] for file in related.values())
            self.last = min(notes.forked_after, max(ends, default=0))
        self.last = max(self.last, notes.pruned_snapshot)

    def _end_of(self, file: TableFile) -> tuple[int, Any]:
        """The last snapshot of a file, and its rows if it may grow."""
        if file.last:
            return file.last, None
        with suppress(Damaged):  # Then it is written again from the history.
            rows = read_whole(self._destination, file.entry.path)[0]
            return max(rows["snapshot_id"].to_pylist(), default=file.first - 1), rows
        return file.first - 1, None

    def add(self, day: str, first: int, rows: Any) -> None:
        path = file_path(self._folder, day, self._history_id, first)
        if self._growing and self._growing.partition("day") == day and self._rows.num_rows < _FULL:
            path, rows = self._growing.path, joined([self._rows, rows])
        write_groups(self._destination, path, [rows], {})
        self._growing = None


def _is_related(history_id: str, other: str) -> bool:
    return store_id_of(history_id) == store_id_of(other)


def read_table(destination: Destination, files: Sequence[TableFile]) -> Any:
    """The rows of some files of one table, with their host and target; None if there is no file."""

    def load(file: TableFile) -> Any:
        rows = read_whole(destination, file.entry.path)[0]
        for name in ("host", "target"):
            rows = rows.append_column(name, pyarrow.repeat(file.entry.partition(name), rows.num_rows))
        return rows

    return joined(destination.each(load, files)) if files else None
