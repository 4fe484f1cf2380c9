"""Merge the histories that hosts have exported. A host whose files cannot be read is left out, with the cause."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from driftline.exporter.fleet.destination import Destination, Entry, folder_of
from driftline.exporter.fleet.journal import JOURNAL, numbered, read_journal
from driftline.exporter.fleet.tables import read_table
from driftline.schemas.errors import DriftlineError
from driftline.schemas.fleet import HostStatus
from driftline.store.exchange import TABLES
from driftline.store.merged import MergedStore, Needs

#: So many files are in memory at once.
_BATCH = 100
#: What was read of each file, for a reader who will have the same needs again.
Kept = dict[Entry, dict[str, Any]]


class Merger:
    def __init__(self, destination: Destination, needs: Needs, kept: Kept | None = None) -> None:
        self._destination, self._needs, self._kept = destination, needs, kept
        self.store = MergedStore()
        #: The hosts that were left out, each with the cause.
        self.unread: dict[str, str] = {}

    def add(self, statuses: Mapping[str, HostStatus | None]) -> None:
        """A host with no status has exported only the tables for query engines."""
        entries = self._journals({host: status for host, status in statuses.items() if status and status.store_id})
        if self._kept is not None:
            for gone in self._kept.keys() - set(entries):
                del self._kept[gone]
        self._add_journals(entries, [table for table in self._needs if table != "changes"])
        if "changes" in self._needs:
            self._add_journals(entries, ["changes"])
        older = [host for host, status in statuses.items() if not status or not status.store_id or status.was_pruned]
        self._add_tables([host for host in older if host not in self.unread])
        for host in self.unread:
            self.store.drop(host)

    def _journals(self, statuses: Mapping[str, HostStatus]) -> list[Entry]:
        by_host: dict[str, list[Entry]] = {}
        folder = folder_of(JOURNAL, host=next(iter(statuses))) if len(statuses) == 1 else JOURNAL
        for entry in self._destination.files(folder) if statuses else ():
            by_host.setdefault(entry.partition("host"), []).append(entry)
        entries: list[Entry] = []
        for host, status in statuses.items():
            files = numbered(by_host.get(host, []), status.store_id or "")
            if missing := set(range(1, max([status.journal_files, *files]) + 1)) - files.keys():
                self.unread[host] = f"file {min(missing)} of its journal is missing, or cannot be listed"
            else:
                entries += files.values()
        return entries

    def _add_journals(self, entries: Sequence[Entry], tables: Sequence[str]) -> None:
        columns = {table: self.store.columns(table) for table in tables}

        def load(entry: Entry) -> dict[str, Any]:
            if self._kept is not None and entry in self._kept:
                return self._kept[entry]
            try:
                found = read_journal(self._destination, entry, columns)
            except DriftlineError as error:
                self.unread[entry.partition("host")] = str(error)
                return {}
            if self._kept is not None:
                self._kept[entry] = found
            return found

        for start in range(0, len(entries), _BATCH):
            batch = entries[start : start + _BATCH]
            loaded = list(zip(batch, self._destination.each(load, batch), strict=True))
            for table in tables:
                self._insert(table, [(entry.partition("host"), rows[table]) for entry, rows in loaded if table in rows])

    def _insert(self, table: str, parts: Sequence[tuple[str, Any]]) -> None:
        """Insert many hosts' rows at once. If that fails, each by itself, to find whose they are."""
        with suppress(DriftlineError):
            if parts:
                self.store.add_journal(table, [rows for _, rows in parts], self._needs[table])
            return
        for host, rows in parts:
            try:
                self.store.add_journal(table, [rows], self._needs[table])
            except DriftlineError as error:
                self.unread[host] = str(error)

    def _add_tables(self, hosts: Sequence[str]) -> None:
        wanted = [table for table in TABLES if table != "changes" or table in self._needs]
        for host in hosts:
            try:
                # Snapshots are written last, so they are read first.
                self.store.add_tables({table: read_table(self._destination, table, host) for table in reversed(wanted)})
            except DriftlineError as error:
                self.unread[host] = str(error)
