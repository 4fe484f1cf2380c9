"""A host's journal: the rows of all tables of its history, from which Driftline's own readers build the views.

One export is one write, so a reader never sees half of it. The last file is replaced by a longer one until it is full.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import pyarrow
from pyarrow import compute

from driftline.exporter.fleet.destination import Destination, Entry, folder_of
from driftline.exporter.fleet.parquet import Damaged, notes_of, read_some, read_whole, write_groups
from driftline.schemas.fleet import EXPORT_FORMAT, Cursor
from driftline.schemas.keys import printable

JOURNAL = "journal"
#: The column that says which table a row is of.
_TABLE = "part_of"
_PART = re.compile(r"part-(\w+)-(\d+)\.parquet")
_FULL = 50_000


def numbered(entries: list[Entry], store_id: str) -> dict[int, Entry]:
    """The files of one history's journal, by their numbers, which start at 1."""
    return {int(m[2]): entry for entry in entries if (m := _PART.fullmatch(entry.name)) and m[1] == store_id}


class Journal:
    """The end of a journal, to add to."""

    def __init__(self, destination: Destination, host: str, store_id: str) -> None:
        self._destination, self._store_id = destination, store_id
        self._folder = folder_of(JOURNAL, host=host)
        self.cursor, self.files = Cursor(), 0
        #: Whether a part of the history had been pruned before it could be added.
        self.has_gap = False
        self._last: Any = None
        known = numbered(destination.files(self._folder), store_id)
        unbroken = next(number for number in range(len(known) + 1) if number + 1 not in known)
        # From a file that is missing, or a last one that is damaged, all is written again from the history.
        for number in range(unbroken, 0, -1):
            with suppress(Damaged, KeyError, ValueError):
                rows, notes = read_whole(destination, known[number].path)
                self.cursor = Cursor(int(notes["snapshot"]), int(notes["event"]))
                self.files, self._last, self.has_gap = number, rows, "has_gap" in notes
                break
        self._superseded = [entry for number, entry in known.items() if number > self.files + 1]

    def add(self, tables: Mapping[str, Any], cursor: Cursor) -> None:
        parts = [rows.append_column(_TABLE, pyarrow.repeat(name, rows.num_rows)) for name, rows in tables.items()]
        is_growing = self._last is not None and self._last.num_rows < _FULL
        rows = pyarrow.concat_tables([self._last, *parts] if is_growing else parts, promote_options="permissive")
        groups = (rows.filter(compute.field(_TABLE) == name) for name in compute.unique(rows[_TABLE]).to_pylist())
        for entry in self._superseded:
            self._destination.remove(entry.path)
        number = self.files if is_growing else self.files + 1
        notes = {"format": str(EXPORT_FORMAT), "snapshot": str(cursor.snapshot), "event": str(cursor.event)}
        notes |= {"has_gap": "true"} if self.has_gap else {}
        path = f"{self._folder}/part-{self._store_id}-{number:06d}.parquet"
        write_groups(self._destination, path, groups, notes, [_TABLE])
        self.cursor, self.files = cursor, number


def read_journal(destination: Destination, entry: Entry, columns: Mapping[str, Collection[str]]) -> dict[str, Any]:
    """Some columns of some tables of one file, each with its host. A table that has no rows there is left out."""

    def pick(file: Any) -> dict[str, Any]:
        if int(notes_of(file)["format"]) > EXPORT_FORMAT:
            raise Damaged(f"{printable(entry.path)} is from a newer release: upgrade Driftline to read it")
        names = file.schema.names
        groups: dict[str, list[int]] = {}
        for index in range(file.num_row_groups):
            table = file.metadata.row_group(index).column(names.index(_TABLE)).statistics.min
            groups.setdefault(table, []).append(index)
        found = {
            table: file.read_row_groups(groups[table], list(wanted), use_threads=False)
            for table, wanted in columns.items()
            if table in groups
        }
        host = entry.partition("host")
        return {table: rows.append_column("host", pyarrow.repeat(host, rows.num_rows)) for table, rows in found.items()}

    return read_some(destination, entry.path, pick)
