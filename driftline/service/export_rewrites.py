"""Rewrite a host's exported files after it has sealed values or corrected times that they hold, or after an upgrade.

A row that the history still has is exported again. Any other is sealed in place. Only a file that changes
is written. The notes of the journal, which say that the rewrite is done, are left to the caller.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace
from pyarrow import compute

from driftline.exporter.fleet.destination import Destination
from driftline.exporter.fleet.journal import Files, Journal, Part, has_same_tables, read_part, write_part
from driftline.exporter.fleet.parquet import Damaged, has_same_rows, joined, read_whole, write_groups
from driftline.exporter.fleet.statuses import read_statuses
from driftline.exporter.fleet.tables import TableFile, table_files
from driftline.schemas.fleet import EXPORT_FORMAT, Cursor
from driftline.service.export_forks import OpenHistory
from driftline.service.export_sealing import ExportSealer
from driftline.statedir.names import StateDir
from driftline.store import exchange


class Rewrite:
    """One rewrite of a host's files. It skips a damaged file, which the fleet's readers report."""

    def __init__(
        self, destination: Destination, host: str, state: StateDir, open_history: OpenHistory, journal: Journal
    ) -> None:
        self._destination, self._host, self._open_history, self._journal = destination, host, open_history, journal
        with open_history() as history:
            intact_after, layouts = exchange.intact_after(history), history.layouts
        #: The rows up to here are not taken from the history again: it has pruned them, or the export has.
        self._intact_after = Cursor(*map(max, intact_after, journal.notes.pruned_until))
        self._sealer = ExportSealer(state, layouts)

    def is_journal_outdated(self) -> bool:
        """Whether a row that the history still has differs from the exported one."""
        return any(
            not has_same_tables(part.tables, self._refreshed(part, after)) for _, after, part in self._own_parts()
        )

    def rewrite_own_journal(self) -> None:
        for number, after, part in self._own_parts():
            tables = self._refreshed(part, after, self._sealer)
            if number == self._journal.files:
                self._journal.last = Part(tables, part.notes)
                if not has_same_tables(part.tables, tables):
                    write_part(self._destination, self._journal.path(number), self._journal.last)
            elif part.notes.format < EXPORT_FORMAT or not has_same_tables(part.tables, tables):
                notes = replace(part.notes, format=EXPORT_FORMAT)
                write_part(self._destination, self._journal.path(number), Part(tables, notes))

    def _own_parts(self) -> Iterator[tuple[int, Cursor, Part]]:
        """Each file of the journal, with its number and the point after which its rows begin."""
        journal = self._journal
        after: Cursor | None = Cursor()
        for number in range(1, journal.files + 1):
            try:
                part = journal.last if number == journal.files else read_part(self._destination, journal.path(number))
            except Damaged:
                after = None
                continue
            yield number, after or Cursor(_before_first(part, "snapshots"), _before_first(part, "audit")), part
            after = part.notes.cursor

    def _refreshed(self, part: Part, begins_after: Cursor, sealer: ExportSealer | None = None) -> dict[str, Any]:
        after = Cursor(*map(max, begins_after, self._intact_after))
        with self._open_history() as history:
            tables = exchange.journal_rows(history, after, part.notes.cursor)
            if part.notes.format < EXPORT_FORMAT and after != begins_after:
                # The fields that were still true when the rest was pruned are new to the export too.
                tables["fields"] = exchange.journal_rows(history, begins_after, part.notes.cursor)["fields"]
        del tables["targets"]
        for name, rows in part.tables.items():
            if name not in tables:
                tables[name] = rows
            elif name != "fields" or part.notes.format == EXPORT_FORMAT:
                column, limit = ("id", after.event) if name == "audit" else ("snapshot_id", after.snapshot)
                kept = rows.filter(compute.field(column) <= limit)
                tables[name] = joined([tables[name][:0], sealer.seal(name, kept) if sealer else kept, tables[name]])
        return tables

    def seal_other_journals(self, found: Mapping[str, Files]) -> None:
        others = [files for history_id, files in found.items() if history_id != self._journal.history_id]
        for entry in (entry for files in others for entry in files.values()):
            with suppress(Damaged):
                part = read_part(self._destination, entry.path)
                sealed = Part({name: self._sealer.seal(name, rows) for name, rows in part.tables.items()}, part.notes)
                if not has_same_tables(part.tables, sealed.tables):
                    write_part(self._destination, entry.path, sealed)

    def rewrite_tables(self) -> None:
        for table in exchange.TABLES:
            for file in table_files(self._destination, table, host=self._host):
                with suppress(Damaged):
                    rows, notes = read_whole(self._destination, file.entry.path)
                    refreshed = self._refreshed_table(table, file, rows)
                    if not refreshed.num_rows:
                        self._destination.remove(file.entry.path)
                    elif refreshed.column_names != rows.column_names or not has_same_rows(rows, refreshed):
                        write_groups(self._destination, file.entry.path, [refreshed], notes)

    def _refreshed_table(self, table: str, file: TableFile, rows: Any) -> Any:
        """A file's rows as they should be now, with this release's columns."""
        target, last = file.entry.partition("target"), compute.max(rows["snapshot_id"]).as_py() or 0
        is_own = file.history_id == self._journal.history_id
        after = max(file.first - 1, self._intact_after.snapshot) if is_own else last
        with self._open_history() as history:
            own = exchange.table_rows(history, file.history_id, table, target, after, last)
        kept = self._sealer.seal(table, rows.filter(compute.field("snapshot_id") <= after), target)
        return joined([own[:0], kept, own])

    def remove_leaking_statuses(self) -> None:
        """Remove other histories' statuses that show a secret. A machine that still runs writes a new one."""
        for entry, status in read_statuses(self._destination, self._host):
            is_other = status.store_id != self._journal.history_id
            if is_other and any(self._sealer.shows_secret(target.result) for target in status.targets):
                self._destination.remove(entry.path)


def _before_first(part: Part, table: str) -> int:
    """One less than the number of a file's first snapshot or, for `audit`, of its first event."""
    column, end = ("id", part.notes.event) if table == "audit" else ("snapshot_id", part.notes.snapshot)
    if table not in part.tables:
        return end
    return int(compute.min(part.tables[table][column]).as_py()) - 1
