"""Merge the histories that hosts have exported. A host whose files cannot be read is left out, with the cause."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from driftline.exporter.fleet.destination import Destination, StoredFile, folder_of
from driftline.exporter.fleet.journal import JOURNAL, Files, Part, journals, last_written, read_columns
from driftline.exporter.fleet.tables import read_table, table_files
from driftline.schemas.errors import DriftlineError
from driftline.schemas.fleet import HostStatus
from driftline.store.exchange import TABLES
from driftline.store.merged import MergedStore, Needs, Origin

#: The most files that are in memory at once.
_BATCH_SIZE = 100
#: A cache of what was read from each file. It is valid only for the same `Needs`.
PartCache = dict[StoredFile, Part]


class _File(NamedTuple):
    origin: Origin
    history_id: str
    entry: StoredFile


class Merger:
    def __init__(self, destination: Destination, needs: Needs, cache: PartCache | None = None) -> None:
        self._destination, self._needs, self._cache = destination, needs, cache
        self.store = MergedStore()
        self._unread: dict[Origin, str] = {}
        #: For each host, the histories that were pruned before their journal began.
        self._with_gaps: dict[str, set[str]] = {}

    @property
    def unread(self) -> dict[str, str]:
        """The hosts, and the earlier histories as HOST~ID, that were left out, each with the cause."""
        return {origin.host + origin.suffix: cause for origin, cause in self._unread.items()}

    def add(self, statuses: Mapping[str, HostStatus | None], retired: Collection[str] = ()) -> None:
        """Load hosts. One with no status has only the tables for query engines; a retired one, only past histories."""
        found = self._journals([*statuses, *retired])
        present = {
            host: (status and status.store_id) or last_written(found[host]) for host, status in statuses.items()
        } | dict.fromkeys(retired, "")
        files = [file for host in found for file in self._files(host, found[host], present[host], statuses.get(host))]
        if self._cache is not None:
            for gone in self._cache.keys() - {file.entry for file in files}:
                del self._cache[gone]
        self._add_journals(files, [table for table in self._needs if table != "changes"])
        if "changes" in self._needs:
            self._add_journals(files, ["changes"])
        for host in found:
            status = statuses.get(host)
            may_have_more = not status or not status.store_id or status.has_older_tables or host in self._with_gaps
            if may_have_more and Origin(host) not in self._unread:
                self._add_tables(host, present[host], found[host].keys() - self._with_gaps.get(host, set()))
        for origin in self._unread:
            self.store.drop(origin)

    def _journals(self, hosts: Sequence[str]) -> dict[str, dict[str, Files]]:
        by_host: dict[str, list[StoredFile]] = {}
        folder = folder_of(JOURNAL, host=hosts[0]) if len(hosts) == 1 else JOURNAL
        for entry in self._destination.files(folder) if hosts else ():
            by_host.setdefault(entry.partition("host"), []).append(entry)
        return {host: journals(by_host.get(host, [])) for host in hosts}

    def _files(
        self, host: str, found: Mapping[str, Files], present: str | None, status: HostStatus | None
    ) -> list[_File]:
        """The files of a host's complete journals. A journal that lacks a file is noted as unread."""
        whole: list[_File] = []
        for history_id in {*found, *filter(None, [present])}:
            files = found.get(history_id, {})
            origin = Origin(host) if history_id == present else Origin(host, f"~{history_id}")
            expected = status.journal_files if status and history_id == present else 0
            if missing := set(range(1, max([expected, *files]) + 1)) - files.keys():
                self._unread[origin] = f"file {min(missing)} of its journal is missing, or cannot be listed"
            else:
                whole += (_File(origin, history_id, entry) for entry in files.values())
        return whole

    def _add_journals(self, files: Sequence[_File], tables: Sequence[str]) -> None:
        columns = {table: self.store.columns(table) for table in tables}

        def load(file: _File) -> dict[str, Any]:
            part = self._cache.get(file.entry) if self._cache is not None else None
            try:
                part = part or read_columns(self._destination, file.entry.path, columns)
            except DriftlineError as error:
                self._unread[file.origin] = str(error)
                return {}
            if self._cache is not None:
                self._cache[file.entry] = part
            if part.notes.has_gap:
                self._with_gaps.setdefault(file.origin.host, set()).add(file.history_id)
            return part.tables

        for start in range(0, len(files), _BATCH_SIZE):
            batch = files[start : start + _BATCH_SIZE]
            loaded = list(zip(batch, self._destination.each(load, batch), strict=True))
            for table in tables:
                self._insert(table, [(file.origin, rows[table]) for file, rows in loaded if table in rows])

    def _insert(self, table: str, parts: Sequence[tuple[Origin, Any]]) -> None:
        """Insert many hosts' rows at once. If that fails, insert each host's alone, to find the bad one."""
        with suppress(DriftlineError):
            if parts:
                self.store.add_journal(table, parts, self._needs[table])
            return
        for origin, rows in parts:
            try:
                self.store.add_journal(table, [(origin, rows)], self._needs[table])
            except DriftlineError as error:
                self._unread[origin] = str(error)

    def _add_tables(self, host: str, present: str | None, in_journals: Collection[str]) -> None:
        """Add what only the tables for query engines hold."""
        tables = {}
        try:
            # Snapshots are written last, so they are read first.
            for table in reversed(TABLES):
                if table == "changes" and table not in self._needs:
                    continue
                files = table_files(self._destination, table, host=host)
                tables[table] = read_table(self._destination, [f for f in files if f.history_id not in in_journals])
                if tables["snapshots"] is None:
                    return
            self.store.add_tables(tables, present)
        except DriftlineError as error:
            self._unread[Origin(host)] = str(error)
