"""Rewrite a host's exported files after it has sealed values, or corrected times, that they hold.

A row that the history still has is exported again. Any other is sealed in place. Only a file that changes
is written. The notes of the journal, which say that the rewrite is done, are left to the caller.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pyarrow import compute

from driftline.exporter.fleet.destination import Destination
from driftline.exporter.fleet.journal import Files, Journal, Part, joined, read_part, write_part
from driftline.exporter.fleet.parquet import Damaged, read_whole, write_groups
from driftline.exporter.fleet.statuses import read_statuses
from driftline.exporter.fleet.tables import TableFile, table_files
from driftline.schemas.fleet import Cursor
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
            self._intact_after, layouts = exchange.intact_after(history), history.layouts
        self._sealer = ExportSealer(state, layouts)

    def is_journal_outdated(self) -> bool:
        """Whether a row that the history still has differs from the exported one."""
        return any(not _is_same(part, self._refreshed(part)) for _, part in self._own_parts())

    def rewrite_own_journal(self) -> None:
        for number, part in self._own_parts():
            refreshed = self._refreshed(part, self._sealer)
            if number == self._journal.files:
                self._journal.last = refreshed
            if not _is_same(part, refreshed):
                write_part(self._destination, self._journal.path(number), refreshed)

    def _own_parts(self) -> Iterator[tuple[int, Part]]:
        journal = self._journal
        for number in range(1, journal.files):
            with suppress(Damaged):
                yield number, read_part(self._destination, journal.path(number))
        if journal.files:
            yield journal.files, journal.last

    def _refreshed(self, part: Part, sealer: ExportSealer | None = None) -> Part:
        first = Cursor(_before_first(part, "snapshots"), _before_first(part, "audit"))
        after = Cursor(*map(max, first, self._intact_after))
        with self._open_history() as history:
            own = exchange.journal_rows(history, after, part.notes.cursor)
        tables = dict(part.tables)
        for name, rows in part.tables.items():
            if name == "targets" or name not in own:
                continue
            column, limit = ("id", after.event) if name == "audit" else ("snapshot_id", after.snapshot)
            kept = rows.filter(compute.field(column) <= limit)
            tables[name] = joined([sealer.seal(name, kept) if sealer else kept, own[name]])
        return Part(tables, part.notes)

    def seal_other_journals(self, found: Mapping[str, Files]) -> None:
        others = [files for history_id, files in found.items() if history_id != self._journal.history_id]
        for entry in (entry for files in others for entry in files.values()):
            with suppress(Damaged):
                part = read_part(self._destination, entry.path)
                sealed = Part({name: self._sealer.seal(name, rows) for name, rows in part.tables.items()}, part.notes)
                if not _is_same(part, sealed):
                    write_part(self._destination, entry.path, sealed)

    def rewrite_tables(self) -> None:
        for table in ("changes", "episodes"):
            for file in table_files(self._destination, table, host=self._host):
                with suppress(Damaged):
                    rows, notes = read_whole(self._destination, file.entry.path)
                    refreshed = self._refreshed_table(table, file, rows)
                    if not _has_same_rows(rows, refreshed):
                        write_groups(self._destination, file.entry.path, [refreshed], notes)

    def _refreshed_table(self, table: str, file: TableFile, rows: Any) -> Any:
        target = file.entry.partition("target")
        if file.history_id != self._journal.history_id or not rows.num_rows:
            return self._sealer.seal(table, rows, target)
        after, last = max(file.first - 1, self._intact_after.snapshot), compute.max(rows["snapshot_id"]).as_py()
        with self._open_history() as history:
            own = exchange.table_rows(history, file.history_id, table, target, after, last)
        kept = self._sealer.seal(table, rows.filter(compute.field("snapshot_id") <= after), target)
        return joined([kept, own.select(rows.column_names).cast(rows.schema)])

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


def _is_same(part: Part, refreshed: Part) -> bool:
    return all(_has_same_rows(rows, refreshed.tables[name]) for name, rows in part.tables.items())


def _has_same_rows(rows: Any, refreshed: Any) -> bool:
    return bool(refreshed.select(rows.column_names).cast(rows.schema).equals(rows))
