"""A journal is the exported copy of one history: the rows of all its tables, from which readers rebuild the views.

One export is one write, so a reader never sees half of it. The last file is replaced by a longer one until it is full.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import pyarrow
from msgspec import Struct
from msgspec.structs import asdict, replace
from pyarrow import compute

from driftline.exporter.fleet.destination import Destination, StoredFile, folder_of
from driftline.exporter.fleet.parquet import Damaged, notes_of, read_some, read_whole, write_groups
from driftline.schemas.fleet import EXPORT_FORMAT, Cursor
from driftline.schemas.keys import printable

JOURNAL = "journal"
#: The column that names the table to which a row belongs.
_TABLE = "part_of"
_PART = re.compile(r"part-(\w+)-(\d+)\.parquet")
#: A file with this many rows is not added to again.
_FULL = 50_000

#: The files of one journal by their numbers, which start at 1.
Files = dict[int, StoredFile]


class Notes(Struct, frozen=True, kw_only=True):
    """A file's metadata, which describes the journal up to that file's last row. This is a stored format."""

    format: int = EXPORT_FORMAT
    snapshot: int
    event: int
    #: Whether a part of the history had been pruned before it could be added.
    has_gap: bool = False
    #: For a history that has forked from another, the last snapshot that both have.
    forked_after: int = 0
    #: Digests of the host's rows and of what it held to be secret. When they change, the files are out of date.
    rows_digest: str = ""
    secrets_digest: str = ""

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.snapshot, self.event)


class Part(NamedTuple):
    """One file of a journal. A table that has no rows in it is left out."""

    tables: dict[str, Any]
    notes: Notes


def journals(entries: Iterable[StoredFile]) -> dict[str, Files]:
    """Group one host's journal files by the id of their history."""
    found: dict[str, Files] = {}
    for entry in entries:
        if match := _PART.fullmatch(entry.name):
            found.setdefault(match[1], {})[int(match[2])] = entry
    return found


def last_written(found: Mapping[str, Files]) -> str | None:
    """The history whose journal was added to most recently."""
    return max(found, key=lambda history: found[history][max(found[history])].modified, default=None)


class Journal:
    """Appends to one history's journal."""

    def __init__(self, destination: Destination, host: str, history_id: str, known: Files) -> None:
        self._destination = destination
        self._folder = folder_of(JOURNAL, host=host)
        self.history_id = history_id
        self.files = 0
        self.last = Part({}, Notes(snapshot=0, event=0))
        last_before_gap = next(number for number in range(len(known) + 1) if number + 1 not in known)
        # Continue after the last good file. Whatever follows a missing file is exported again from the history.
        for number in range(last_before_gap, 0, -1):
            with suppress(Damaged):
                self.last, self.files = read_part(destination, known[number].path), number
                break
        self._superseded = [entry for number, entry in known.items() if number > self.files + 1]

    @property
    def notes(self) -> Notes:
        return self.last.notes

    def note(self, **changes: Any) -> None:
        """Change the notes that the next write stores."""
        self.last = self.last._replace(notes=replace(self.notes, **changes))

    def path(self, number: int) -> str:
        return f"{self._folder}/part-{self.history_id}-{number:06d}.parquet"

    def add(self, tables: Mapping[str, Any]) -> None:
        """Write new rows and the notes. With no rows, the last file is written again."""
        new = {name: rows for name, rows in tables.items() if rows.num_rows}
        is_full = sum(rows.num_rows for rows in self.last.tables.values()) >= _FULL
        if not self.files or (is_full and new):
            number, merged = self.files + 1, new
        else:
            number, merged = self.files, dict(self.last.tables)
            for name, rows in new.items():
                merged[name] = joined([merged[name], rows]) if name in merged else rows
        for entry in self._superseded:
            self._destination.remove(entry.path)
        write_part(self._destination, self.path(number), part := Part(merged, self.notes))
        self.last, self.files, self._superseded = part, number, []


def joined(tables: Iterable[Any]) -> Any:
    """Concatenate tables that need not have the same columns."""
    return pyarrow.concat_tables(tables, promote_options="permissive")


def write_part(destination: Destination, path: str, part: Part) -> None:
    tables = {name: rows for name, rows in part.tables.items() if rows.num_rows}
    whole = joined(rows.append_column(_TABLE, pyarrow.repeat(name, rows.num_rows)) for name, rows in tables.items())
    groups, start = [], 0
    for rows in tables.values():
        groups.append(whole.slice(start, rows.num_rows))
        start += rows.num_rows
    notes = {name: str(value).lower() for name, value in asdict(part.notes).items() if value or name in Cursor._fields}
    write_groups(destination, path, groups, notes, [_TABLE])


def read_part(destination: Destination, path: str) -> Part:
    """Read a whole file. Each table has the columns of all tables, and those of the others are null."""
    rows, notes = read_whole(destination, path)
    try:
        names = compute.unique(rows[_TABLE]).to_pylist()
        tables = {name: rows.filter(compute.field(_TABLE) == name).drop_columns(_TABLE) for name in names}
        return Part(tables, msgspec.convert(notes, Notes, strict=False))
    except (KeyError, msgspec.ValidationError):
        raise Damaged(f"{printable(path)} is not a journal file") from None


def read_columns(destination: Destination, path: str, columns: Mapping[str, Collection[str]]) -> Part:
    """Read some columns of some tables from one file. A column that the file's release did not have is left out."""

    def pick(file: Any) -> Part:
        if int(notes_of(file)["format"]) > EXPORT_FORMAT:
            raise Damaged(f"{printable(path)} is from a newer release: upgrade Driftline to read it")
        names = file.schema_arrow.names
        groups: dict[str, list[int]] = {}
        for index in range(file.num_row_groups):
            table = file.metadata.row_group(index).column(file.schema.names.index(_TABLE)).statistics.min
            groups.setdefault(table, []).append(index)
        found = {
            table: file.read_row_groups(groups[table], [name for name in wanted if name in names], use_threads=False)
            for table, wanted in columns.items()
            if table in groups
        }
        return Part(found, msgspec.convert(notes_of(file), Notes, strict=False))

    return read_some(destination, path, pick)
