"""A journal is the exported copy of one history: the rows of all its tables, from which readers rebuild the views.

One export is one write, so a reader never sees half of it. The last file is replaced by a longer one until it is full.
Beside each file stands an excerpt of it for `activity`, which is several times quicker to open.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import pyarrow
from msgspec import Struct
from msgspec.structs import asdict, replace

from driftline.exporter.fleet.destination import Destination, StoredFile, Unreachable, folder_of
from driftline.exporter.fleet.parquet import (
    Damaged,
    has_same_rows,
    joined,
    notes_of,
    read_all,
    read_some,
    without_empty_columns,
    write_groups,
)
from driftline.schemas.fleet import EXPORT_FORMAT, Cursor
from driftline.schemas.history import DECISIONS
from driftline.schemas.keys import printable
from driftline.schemas.times import Period
from driftline.store.needs import ACTIVITY_TABLES

JOURNAL, _ACTIVITY = "journal", "activity"
#: The column that names the table to which a row belongs.
_TABLE = "part_of"
_PART = re.compile(r"part-(\w+)-(\d+)\.parquet")
#: A file with this many rows is not added to again.
_FULL = 20_000
_GROUP_ROWS = 25_000
_ACTIVITY_EVENTS = (*DECISIONS, "deploy.failed")
#: The column by which each table's rows are dated.
_TIME_COLUMNS = {"audit": "happened_at"}
#: Every file has the columns of `changes` and `fields`, so that one query can read many files.
_COMMON_COLUMNS = pyarrow.schema(
    dict.fromkeys((_TABLE, "target", "side", "resource", "suffix", "previous", "value", "changed_by", "diff"), "string")
    | dict.fromkeys(("snapshot_id", "taken_at", "change_set"), "int64")
    | dict.fromkeys(("by_field", "in_state", "in_changes"), "bool")
)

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
    #: No row up to here is later than the first time, and none of an earlier file is later than the second.
    until: int = 0
    full_files_until: int = 0
    #: The time before which `keep` has pruned the journal, and the last snapshot and event that this concerned.
    horizon: int = 0
    pruned_snapshot: int = 0
    pruned_event: int = 0

    @property
    def pruned_until(self) -> Cursor:
        return Cursor(self.pruned_snapshot, self.pruned_event)

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.snapshot, self.event)


class Part(NamedTuple):
    """One file of a journal. A table that has no rows in it is left out."""

    tables: dict[str, Any]
    notes: Notes


class Wanted(NamedTuple):
    """What to read of one table. Rows outside the period may be left out."""

    columns: Collection[str]
    period: Period = Period()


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

    def add(self, tables: Mapping[str, Any], until: int = 0) -> None:
        """Write new rows, none of them later than `until`, and the notes. With none, the last file is written again."""
        new = {name: rows for name, rows in tables.items() if rows.num_rows}
        is_full = sum(rows.num_rows for rows in self.last.tables.values()) >= _FULL
        if not self.files or (is_full and new):
            number, merged = self.files + 1, new
            self.note(full_files_until=self.notes.until)
        else:
            number, merged = self.files, dict(self.last.tables)
            for name, rows in new.items():
                merged[name] = joined([merged[name], rows]) if name in merged else rows
        self.note(until=max(until, self.notes.until))
        for entry in self._superseded:
            remove_part(self._destination, entry.path)
        write_part(self._destination, self.path(number), part := Part(merged, self.notes))
        self.last, self.files, self._superseded = part, number, []


def has_same_tables(tables: Mapping[str, Any], others: Mapping[str, Any]) -> bool:
    names, other_names = ({name for name, rows in each.items() if rows.num_rows} for each in (tables, others))
    return names == other_names and all(has_same_rows(tables[name], others[name]) for name in names)


def write_part(destination: Destination, path: str, part: Part) -> None:
    """The excerpt is written first, so that it never lacks what its file has."""
    _write(
        destination, _excerpt_path(path), Part(_excerpt(part.tables), part.notes), pyarrow.schema({_TABLE: "string"})
    )
    _write(destination, path, part, _COMMON_COLUMNS)


def remove_part(destination: Destination, path: str) -> None:
    with suppress(Unreachable):  # Format 2 has no excerpts.
        destination.remove(_excerpt_path(path))
    destination.remove(path)


def _excerpt_path(path: str) -> str:
    return _ACTIVITY + path.removeprefix(JOURNAL)


def _excerpt(tables: Mapping[str, Any]) -> dict[str, Any]:
    excerpt = {name: without_empty_columns(tables[name]) for name in ACTIVITY_TABLES if tables.get(name)}
    if events := excerpt.get("audit"):
        excerpt["audit"] = events.filter([name in _ACTIVITY_EVENTS for name in events["event"].to_pylist()])
    return excerpt


def _write(destination: Destination, path: str, part: Part, common_columns: Any) -> None:
    tables = {name: rows for name, rows in part.tables.items() if rows.num_rows}
    schemas = [common_columns, *(rows.schema for rows in tables.values())]
    empty = pyarrow.unify_schemas(schemas, promote_options="permissive").empty_table()

    def groups() -> Iterator[Any]:
        """Each row gets the columns of all tables, which take memory although they are null. So few do at a time."""
        for name, rows in tables.items():
            for start in range(0, rows.num_rows, _GROUP_ROWS):
                group = rows.slice(start, _GROUP_ROWS)
                yield joined([empty, group.append_column(_TABLE, pyarrow.repeat(name, group.num_rows))])

    notes = {name: str(value).lower() for name, value in asdict(part.notes).items() if value or name in Cursor._fields}
    write_groups(
        destination, path, groups() if tables else [empty], notes, [_TABLE, "taken_at", *_TIME_COLUMNS.values()]
    )


def read_part(destination: Destination, path: str) -> Part:
    """Read a whole file. A table lacks the columns that are null in all its rows."""

    def pick(file: Any) -> Part:
        tables = {
            table: joined(without_empty_columns(file.read_row_group(index, use_threads=False)) for index in indices)
            for table, indices in _groups_by_table(file).items()
        }
        return Part({table: rows.drop_columns(_TABLE) for table, rows in tables.items()}, _notes(file))

    return read_all(destination, path, pick)


def read_columns(destination: Destination, path: str, wanted: Mapping[str, Wanted]) -> Part:
    """Read some columns of some tables from one file. A column that the file lacks is left out."""

    def pick(file: Any) -> Part:
        if (notes := _notes(file)).format > EXPORT_FORMAT:
            raise Damaged(f"{printable(path)} is from a newer release: upgrade Driftline to read it")
        names, found = set(file.schema_arrow.names), {}
        for table, indices in _groups_by_table(file).items():
            if table in wanted and (indices := _within(file, table, indices, wanted[table].period)):
                columns = [name for name in wanted[table].columns if name in names]
                found[table] = file.read_row_groups(indices, columns, use_threads=False)
        return Part(found, notes)

    return read_some(destination, path, pick)


def read_activity(destination: Destination, path: str, wanted: Mapping[str, Wanted]) -> Part:
    """Like `read_columns`, for a reader that needs only change sets, decisions and failed deploys."""
    with suppress(Damaged, Unreachable):
        return read_columns(destination, _excerpt_path(path), wanted)
    return read_columns(destination, path, wanted)


def _column(file: Any, name: str) -> int:
    """A column's number. `file.schema` would tell it too, but keeps the footer in memory until a garbage collection."""
    return int(file.reader.column_name_idx(name))


def _notes(file: Any) -> Notes:
    return msgspec.convert(notes_of(file), Notes, strict=False)


def _groups_by_table(file: Any) -> dict[str, list[int]]:
    metadata, column = file.metadata, _column(file, _TABLE)
    groups: dict[str, list[int]] = {}
    for index in range(metadata.num_row_groups):
        if (group := metadata.row_group(index)).num_rows:
            groups.setdefault(group.column(column).statistics.min, []).append(index)
    return groups


def _within(file: Any, table: str, indices: list[int], period: Period) -> list[int]:
    """Those of a table's row groups that may hold a row of a period. Format 2 does not say."""
    if period == Period():
        return indices
    column = _column(file, _TIME_COLUMNS.get(table, "taken_at"))
    times = {index: file.metadata.row_group(index).column(column).statistics for index in indices}
    return [
        index for index, own in times.items() if own is None or (own.max >= period.since and own.min <= period.until)
    ]
