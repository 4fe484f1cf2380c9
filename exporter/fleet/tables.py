"""The tables for query engines: snapshots, changes and episodes, partitioned by host, target and day.

A day's last file is replaced by a longer one until it is full. So there are few files, and no row is ever in two.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow

from driftline.exporter.fleet.destination import Destination, Entry, folder_of
from driftline.exporter.fleet.parquet import Damaged, read_whole, write_groups

#: The history, the first snapshot and the last. A file that may grow has 0 for the last.
_PART = re.compile(r"part-(\w+)-(\d+)-(\d+)\.parquet")
_FULL = 20_000


class DailyFiles:
    """The files of one target in one table."""

    def __init__(self, destination: Destination, table: str, host: str, target: str, store_id: str) -> None:
        self._destination, self._store_id = destination, store_id
        self._folder = folder_of(table, host=host, target=target)
        #: The last snapshot that they hold.
        self.last = 0
        self._growing: Entry | None = None
        self._rows: Any = None
        parts = [(int(m[2]), int(m[3]), entry) for entry, m in _parts(destination, self._folder) if m[1] == store_id]
        if not parts:
            return
        first, self.last, entry = max(parts)
        if not self.last:
            self.last = first - 1
            with suppress(Damaged):  # Then it is written again from the history.
                self._rows, self._growing = read_whole(destination, entry.path)[0], entry
                self.last = max(self._rows["snapshot_id"].to_pylist())

    def add(self, day: str, first: int, rows: Any) -> None:
        path = f"{self._folder}/day={day}/part-{self._store_id}-{first:012d}-{0:012d}.parquet"
        if self._growing and self._growing.partition("day") == day and self._rows.num_rows < _FULL:
            path, rows = self._growing.path, pyarrow.concat_tables([self._rows, rows.cast(self._rows.schema)])
        write_groups(self._destination, path, [rows], {})
        self._growing = None


def _parts(destination: Destination, folder: str) -> Iterator[tuple[Entry, re.Match[str]]]:
    return ((entry, match) for entry in destination.files(folder) if (match := _PART.fullmatch(entry.name)))


def read_table(destination: Destination, table: str, host: str) -> Any:
    """All of a host's rows in one table, with their host and target; None if it has none."""

    def load(entry: Entry) -> Any:
        rows = read_whole(destination, entry.path)[0]
        for name in ("host", "target"):
            rows = rows.append_column(name, pyarrow.repeat(entry.partition(name), rows.num_rows))
        return rows

    tables = destination.each(load, [entry for entry, _ in _parts(destination, folder_of(table, host=host))])
    return pyarrow.concat_tables(tables, promote_options="permissive") if tables else None
