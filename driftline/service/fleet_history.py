"""Merge the histories that hosts have exported. A host whose files cannot be read is left out, with the cause."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from driftline.exporter.fleet.destination import Destination, StoredFile, folder_of
from driftline.exporter.fleet.fields import fields_of_files
from driftline.exporter.fleet.journal import (
    JOURNAL,
    Files,
    Part,
    Wanted,
    journals,
    last_written,
    read_activity,
    read_columns,
)
from driftline.exporter.fleet.tables import read_table, table_files
from driftline.schemas.errors import DriftlineError
from driftline.schemas.fleet import EXPORT_FORMAT, HostStatus
from driftline.schemas.times import FOREVER, Period
from driftline.store.exchange import TABLES
from driftline.store.merged import MergedStore, Origin
from driftline.store.needs import ACTIVITY_TABLES, LARGE_TABLES, SMALL_TABLES, Needs, word_of

#: Files are read together until they have this many bytes, and their rows are inserted once there are this many.
_BATCH_BYTES, _BATCH_ROWS = 2 << 20, 100_000
#: The rows of these tables from before a period say nothing about it.
_DATED = ("change_sets", "episodes", "audit")


class _File(NamedTuple):
    origin: Origin
    history_id: str
    number: int
    entry: StoredFile


class Merger:
    def __init__(self, destination: Destination, needs: Needs) -> None:
        self._destination, self._needs = destination, needs
        self.store = MergedStore(needs)
        self._unread: dict[Origin, str] = {}
        #: For each host, the histories that were pruned before their journal began.
        self._with_gaps: dict[str, set[str]] = defaultdict(set)
        #: The hosts that have a journal of an earlier format, and those whose present one is of that.
        self._outdated: set[str] = set()
        self.not_upgraded: set[str] = set()
        self.horizons: dict[Origin, int] = {}
        #: The files whose large tables a user's query reads where they are.
        self._left_in_place: list[_File] = []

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
        # Only of a host with one history can some rows be left out: others are matched with each other, row by row.
        plain = {
            host: status
            for host, status in statuses.items()
            if status and found[host].keys() == {status.store_id} and not (status.has_older_tables or status.was_pruned)
        }
        files = [file for host in found for file in self._files(host, found[host], present[host], statuses.get(host))]
        self._add_small_tables(files, plain)
        roots = {each.root or "" for status in statuses.values() if status for each in status.targets}
        self._add_large_tables(files, plain, word_of(self._needs.pattern, roots))
        for host in found:
            status = statuses.get(host)
            may_have_more = not status or not status.store_id or status.has_older_tables or host in self._with_gaps
            if may_have_more and Origin(host) not in self._unread:
                self._add_tables(host, present[host], found[host].keys() - self._with_gaps.get(host, set()))
        for origin in self._unread:
            self.store.drop(origin)

    def attach_large_tables(self) -> None:
        """Let a user's query read the files that were not loaded. Call it last: the tables are read-only afterwards."""

        def fetch(file: _File) -> str:
            path = f"{self.store.folder}/{folder_of(JOURNAL, host=file.origin.host)}/{file.number}.parquet"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._destination.make_local(file.entry.path, path)
            return path

        if self._left_in_place:
            self.store.read_in_place(self._destination.each(fetch, self._left_in_place))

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
                whole += (_File(origin, history_id, *numbered) for numbered in files.items())
        return whole

    def _add_small_tables(self, files: Sequence[_File], plain: Mapping[str, HostStatus]) -> None:
        needs = self._needs
        tables = [table for table in needs.tables if table not in LARGE_TABLES]
        # To tell a host's histories apart, or to name the writers in format 2, takes more than a query itself does.
        whole = {file.origin.host for file in files} - {host for host, status in plain.items() if status.layouts}
        self._add_journals([f for f in files if f.origin.host in whole], SMALL_TABLES if needs.is_query else tables, {})

        # A status names its host's targets, so no file need be opened for those.
        self.store.add_targets({host: status.layouts for host, status in plain.items() if host not in whole})
        tables.remove("targets")
        files = [file for file in files if file.origin.host not in whole]
        recent = [file for file in files if self._may_be_recent(file, plain)]
        # A timeline must know a host's first reading, which is in its first file.
        if set(tables) != set(ACTIVITY_TABLES):
            hosts = {file.origin.host for file in recent}
            recent = [file for file in files if file.origin.host in hosts]
        self._add_journals(recent, tables, dict.fromkeys(_DATED, Period(needs.period.since, FOREVER)))

    def _add_large_tables(self, files: Sequence[_File], plain: Mapping[str, HostStatus], word: str) -> None:
        if not (tables := [table for table in self._needs.tables if table in LARGE_TABLES]):
            return
        to_load = []
        for file in files:
            host = file.origin.host
            if file.origin in self._unread or (host in plain and not self._may_be_recent(file, plain)):
                continue
            if self._needs.is_query and host in plain and host not in self._outdated:
                self._left_in_place.append(file)
            else:
                to_load.append(file)
        self._add_journals(to_load, tables, dict.fromkeys(tables, self._needs.period), word)
        if self._outdated:
            self.store.name_writers(self._outdated)
        if self._needs.is_query and "fields" in tables:
            for host in self.not_upgraded:
                with suppress(DriftlineError):  # A reader is told in any case that this host lacks fields.
                    self.store.add_present_fields(host, fields_of_files(self._destination, host))

    def _may_be_recent(self, file: _File, statuses: Mapping[str, HostStatus]) -> bool:
        """Whether a file may hold a row from the period or after it, going by its host's status."""
        status = statuses[file.origin.host]
        if file.number > status.journal_files:
            return True
        until = status.journal_until if file.number == status.journal_files else status.full_files_until
        return until is None or until >= self._needs.period.since

    def _add_journals(
        self, files: Sequence[_File], tables: Sequence[str], periods: Mapping[str, Period], word: str = ""
    ) -> None:
        wanted = {table: Wanted(self.store.columns(table), periods.get(table, Period())) for table in tables}

        read = read_activity if set(tables) == set(ACTIVITY_TABLES) else read_columns

        def load(file: _File) -> Part | None:
            try:
                return read(self._destination, file.entry.path, wanted)
            except DriftlineError as error:
                self._unread[file.origin] = str(error)
                return None

        waiting: dict[str, list[tuple[Origin, Any]]] = {table: [] for table in tables}
        size = 0
        for batch in _batches(files):
            for file, part in zip(batch, self._destination.each(load, batch), strict=True):
                if part is not None:
                    self._take_notes(file, part)
                    for table, rows in part.tables.items():
                        waiting[table].append((file.origin, rows))
                        size += rows.num_rows + 100  # Each piece has a cost of its own.
            if size >= _BATCH_ROWS or batch[-1] is files[-1]:
                for table, parts in waiting.items():
                    self._insert(table, parts, wanted[table].period, word)
                    parts.clear()
                size = 0

    def _take_notes(self, file: _File, part: Part) -> None:
        if part.notes.has_gap:
            self._with_gaps[file.origin.host].add(file.history_id)
        if part.notes.format < EXPORT_FORMAT:
            self._outdated.add(file.origin.host)
            if not file.origin.suffix:
                self.not_upgraded.add(file.origin.host)
        self.horizons[file.origin] = max(self.horizons.get(file.origin, 0), part.notes.horizon)

    def _insert(self, table: str, parts: Sequence[tuple[Origin, Any]], period: Period, word: str) -> None:
        """Insert many hosts' rows at once. If that fails, insert each host's alone, to find the bad one."""
        with suppress(DriftlineError):
            if parts:
                self.store.add_journal(table, parts, period, word)
            return
        for origin, rows in parts:
            try:
                self.store.add_journal(table, [(origin, rows)], period, word)
            except DriftlineError as error:
                self._unread[origin] = str(error)

    def _add_tables(self, host: str, present: str | None, in_journals: Collection[str]) -> None:
        """Add what only the tables for query engines hold."""
        tables = {}
        try:
            # Snapshots are written last, so they are read first.
            for table in reversed(TABLES):
                if table == "changes" and table not in self._needs.tables:
                    continue
                files = table_files(self._destination, table, host=host)
                tables[table] = read_table(self._destination, [f for f in files if f.history_id not in in_journals])
                if tables["snapshots"] is None:
                    return
            self.store.add_tables(tables, present)
        except DriftlineError as error:
            self._unread[Origin(host)] = str(error)


def _batches(files: Sequence[_File]) -> Iterator[list[_File]]:
    batch: list[_File] = []
    size = 0
    for file in files:
        batch.append(file)
        size += file.entry.size
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
