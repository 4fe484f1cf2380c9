"""Export a host: its history, its status and its current fields."""

import fcntl
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from driftline.collector.layouts.registry import TRAITS
from driftline.exporter.fleet.destination import StoredFile, folder_of, open_destination
from driftline.exporter.fleet.fields import write_fields
from driftline.exporter.fleet.journal import JOURNAL, Files, Journal, Notes, journals, last_written
from driftline.exporter.fleet.statuses import read_statuses, status_files, write_status
from driftline.exporter.fleet.tables import DailyFiles, table_files
from driftline.schemas.config import Export
from driftline.schemas.errors import DriftlineError
from driftline.schemas.fleet import EXPORT_FORMAT, ExportedTarget, Fields, HostStatus
from driftline.schemas.keys import Style, printable
from driftline.schemas.results import TargetResult
from driftline.schemas.times import DAY, SECOND, micros
from driftline.service.current_fields import CurrentFields
from driftline.service.export_forks import journal_to_continue
from driftline.service.export_pruning import prune_export
from driftline.service.export_rewrites import Rewrite
from driftline.service.export_sealing import secrets_digest
from driftline.service.fleet_freshness import with_shelf_life
from driftline.service.texts import reader_setup
from driftline.statedir.latest_looks import load_latest_looks
from driftline.statedir.names import StateDir
from driftline.statedir.ownership import give_to_owner_of
from driftline.statedir.targets import load_known
from driftline.store import exchange
from driftline.store.clock_jumps import jumped_time
from driftline.store.exchange import Extent
from driftline.store.reader import History
from driftline.system.clock import now
from driftline.system.files import closing

#: A host counts as silent once it has missed three exports, plus five seconds.
_MISSED_EXPORTS, _SLACK_SECONDS = 3, 5.0
_MAX_SILENCES = 200


class Exported(Struct):
    host: str
    files: int
    rows: dict[str, int]


class HostState(NamedTuple):
    """What a host's status file reports."""

    #: Each target, and whether its changes are seen as they happen.
    targets: Sequence[tuple[TargetResult, bool | None]]
    labels: dict[str, str]
    #: The seconds until the next export.
    interval: float
    warnings: tuple[str, ...] = ()
    has_daemon: bool = True


class _JournalPosition(NamedTuple):
    """The journal as the last export left it."""

    history_id: str
    files: int
    notes: Notes


class Exporter:
    """Exports one host. It reads its progress from the destination, so the next export completes a failed one."""

    def __init__(
        self,
        state: StateDir,
        settings: Export,
        history: Callable[[], AbstractContextManager[History]],
        present: Callable[[], HostState],
    ) -> None:
        self._state, self._history, self._host_state = state, history, present
        self._destination = open_destination(settings.to)
        self._keep = micros(settings.keep) if settings.keep else None
        self._host = printable(settings.host or socket.gethostname())
        self._extent: Extent | None = None
        self._last_status: HostStatus | None = None
        self._journal: _JournalPosition | None = None
        self._has_older_tables = self._replaces_statuses = False
        self._layouts: dict[str, str] = {}
        #: How far each target's tables and fields are known to have been exported.
        self._tables_until: dict[str, int] = {}
        self._fields_until: dict[str, int | None] = {}
        self._fields: Fields = {}
        self._parsers: dict[str, CurrentFields] = {}

    def export(self) -> Exported:
        """Export all that is new. The history is never held open while the destination is waited for."""
        with self._export_lock():
            try:
                journal, found = self._export_journal()
            except DriftlineError as error:
                with suppress(DriftlineError):
                    self.send_status(f"its history is not being exported: {error}")
                raise
            self.send_status()
            self._remove_replaced_statuses()
            done = self._export_tables()
            self._export_fields()
            self._prune(journal, found)
            return done

    @contextmanager
    def _export_lock(self) -> Iterator[None]:
        """Hold the export lock, because two exports at once would write the same rows twice."""
        with closing(os.open(self._state.export_lock, os.O_RDWR | os.O_CREAT, 0o600)) as lock:
            give_to_owner_of(self._state.path, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _export_journal(self) -> tuple[Journal, Mapping[str, Files]]:
        """Returns the journal, and the files that all of the host's journals had before."""
        found = journals(self._destination.files(folder_of(JOURNAL, host=self._host)))
        journal = journal_to_continue(self._destination, self._host, found, self._history)
        if self._journal is None or self._journal.history_id != journal.history_id:
            self._tables_until, self._fields_until, self._fields = {}, {}, {}
            in_tables = {file.history_id for file in table_files(self._destination, "snapshots", host=self._host)}
            self._has_older_tables = bool(in_tables - found.keys() - {journal.history_id})
        self._replaces_statuses = self._replaces_statuses or not journal.notes.rows_digest
        extent = self._export_batch(journal, found)
        while journal.notes.snapshot < extent.cursor.snapshot:
            self._export_batch(journal, found)
        self._extent = extent
        self._journal = _JournalPosition(journal.history_id, journal.files, journal.notes)
        return journal, found

    def _export_batch(self, journal: Journal, found: Mapping[str, Files]) -> Extent:
        """Add the next rows to the journal. Returns the extent that the history had when they were read."""
        exported = journal.notes
        with self._history() as history:
            extent = exchange.extent_of(history)
            self._layouts = {name: layout.name for name, layout in history.layouts.items()}
            secrets = secrets_digest(self._state, self._layouts)
            until = exchange.end_of_batch(history, exported.cursor, extent.cursor)
            rows = exchange.journal_rows(history, exported.cursor, until)
            digest, latest = exchange.rows_digest(history, until), exchange.latest_time(history, until)
            has_changed = exchange.rows_digest(history, exported.cursor) != exported.rows_digest
        journal.note(has_gap=exported.has_gap or (extent.was_pruned and not journal.files))
        has_other_histories = self._has_older_tables or bool(found.keys() - {journal.history_id})
        has_lost_rows = extent.was_pruned or bool(exported.horizon) or has_other_histories
        has_new_secrets = has_lost_rows and secrets != self._secrets_exported(journal, found)
        is_outdated = has_changed or has_new_secrets or exported.format < EXPORT_FORMAT
        if is_outdated:
            self._rewrite(journal, found, has_new_secrets)
        if exported.format < EXPORT_FORMAT:
            journal.note(format=EXPORT_FORMAT, until=latest, full_files_until=latest)
            if journal.files:  # The new rows may begin another file, and this one would keep its format.
                journal.add({})
        journal.note(**until._asdict(), rows_digest=digest, secrets_digest=secrets)
        if any(table.num_rows for table in rows.values()) or (journal.files and is_outdated):
            journal.add(rows, latest)
        return extent

    def _secrets_exported(self, journal: Journal, found: Mapping[str, Files]) -> str:
        """The digest of the secrets by which the host's files were last sealed."""
        if journal.files or (previous := last_written(found)) is None:
            return journal.notes.secrets_digest
        return Journal(self._destination, self._host, previous, found[previous]).notes.secrets_digest

    def _rewrite(self, journal: Journal, found: Mapping[str, Files], has_new_secrets: bool) -> None:
        """Rewrite outdated files. The journal's notes are written last, so an interrupted rewrite is repeated."""
        rewrite = Rewrite(self._destination, self._host, self._state, self._history, journal)
        is_new = not journal.files and bool(found.keys() - {journal.history_id})
        is_unchecked = (not journal.notes.rows_digest and not is_new) or journal.notes.format < EXPORT_FORMAT
        # Pruning changes the digest too, and leaves nothing to write.
        if not (has_new_secrets or is_unchecked or rewrite.is_journal_outdated()):
            return
        rewrite.rewrite_tables()
        rewrite.seal_other_journals(found)
        rewrite.remove_leaking_statuses()
        rewrite.rewrite_own_journal()
        self._fields_until, self._fields, self._parsers = {}, {}, {}

    def _prune(self, journal: Journal, found: Mapping[str, Files]) -> None:
        """That reads the whole journal, so it waits until a day's rows, or a tenth of `keep`, have expired."""
        time = now()
        if self._keep is None or time - self._keep - journal.notes.horizon <= min(DAY, self._keep // 10):
            return
        with self._history() as history:
            horizon = time - self._keep - jumped_time(history.connection, time, self._keep)
        if journal.files and horizon > journal.notes.horizon:
            prune_export(self._destination, self._host, journal, found, horizon)
            self._journal = _JournalPosition(journal.history_id, journal.files, journal.notes)

    def send_status(self, warning: str | None = None) -> None:
        """Write the status, which is also the heartbeat."""
        present, known, journal = self._host_state(), load_known(self._state).targets, self._journal
        silent_after = _MISSED_EXPORTS * present.interval + _SLACK_SECONDS
        targets = []
        for result, watching in present.targets:
            layout, target = self._layouts.get(result.name), known.get(result.name)
            style = TRAITS[layout].style if layout else Style.DOTTED
            stale_after, root = (
                (target.stale_after, target.actual and printable(target.actual)) if target else (None, None)
            )
            exported = ExportedTarget(result, layout, style, stale_after, watching, root=root)
            targets.append(with_shelf_life(exported, target, None if present.has_daemon else silent_after))
        time = now()
        status = HostStatus(
            host=self._host,
            labels=present.labels,
            written_at=time,
            silent_after=silent_after,
            silences=self._silences_until(time),
            state_dir=printable(self._state.path),
            store_id=journal.history_id if journal else None,
            journal_files=journal.files if journal else 0,
            journal_until=journal.notes.until if journal else None,
            full_files_until=journal.notes.full_files_until if journal else None,
            layouts=self._layouts,
            latest_looks=tuple(load_latest_looks(self._state).values()),
            was_pruned=bool(journal and journal.notes.has_gap),
            has_older_tables=self._has_older_tables,
            warnings=(*present.warnings, *filter(None, [warning])),
            targets=tuple(targets),
        )
        write_status(self._destination, self._status_name(), status)
        self._last_status = status

    def _silences_until(self, time: int) -> tuple[tuple[int, int], ...]:
        earlier = (status for _, status in read_statuses(self._destination, self._host))
        last = self._last_status or max(earlier, key=lambda status: status.written_at, default=None)
        if last is None or time - last.written_at <= last.silent_after * SECOND:
            return last.silences if last else ()
        if last.silences and last.silences[-1][1] == last.written_at:
            return (*last.silences[:-1], (last.silences[-1][0], time))
        return (*last.silences, (last.written_at, time))[-_MAX_SILENCES:]

    def _status_name(self) -> str:
        """The status file's name. Each history has its own, so a machine and its clone cannot hide each other."""
        if self._journal:
            return f"{_origin_id(self._state)}-{self._journal.history_id}"
        own = self._own_status_files()
        return max(own, key=lambda name: own[name].modified, default=_origin_id(self._state))

    def _own_status_files(self) -> dict[str, StoredFile]:
        origin = _origin_id(self._state)
        files = status_files(self._destination, self._host)
        return {name: entry for name, entry in files.items() if name.startswith(origin)}

    def _remove_replaced_statuses(self) -> None:
        """After a new history's first export, remove the statuses of this state directory's earlier histories."""
        if self._replaces_statuses:
            for name, entry in self._own_status_files().items():
                if name != self._status_name():
                    self._destination.remove(entry.path)
            self._replaces_statuses = False

    def _export_tables(self) -> Exported:
        assert self._extent is not None
        done = Exported(self._host, 0, dict.fromkeys(exchange.TABLES, 0))
        for target, last in self._extent.last_snapshots.items():
            while self._tables_until.get(target) != last:
                if self._export_days(target, last, done) < exchange.BATCH:
                    self._tables_until[target] = last
        return done

    def _export_days(self, target: str, until: int, done: Exported) -> int:
        """Add to a target's tables, and stop once a batch is full. Returns the number of rows."""
        assert self._journal is not None
        history_id, notes = self._journal.history_id, self._journal.notes
        files = {
            table: DailyFiles(self._destination, table, self._host, target, history_id, notes)
            for table in exchange.TABLES
        }
        batch: list[tuple[str, str, int, Any]] = []
        size = 0
        with self._history() as history:
            days = (
                (table, *day)
                for table in files
                for day in exchange.new_days(history, history_id, table, target, files[table].last, until)
            )
            while size < exchange.BATCH and (day := next(days, None)):
                batch.append(day)
                size += day[3].num_rows
        for table, date, first, rows in batch:
            files[table].add(date, first, rows)
            done.files += 1
            done.rows[table] += rows.num_rows
        return size

    def _export_fields(self) -> None:
        assert self._extent is not None
        watched = load_known(self._state).targets
        until = {name: last for name, last in self._extent.last_changes.items() if name in watched}
        if until == self._fields_until:
            return
        fields = {}
        for name, last in until.items():
            if name in self._fields and self._fields_until.get(name) == last:
                fields[name] = self._fields[name]
                continue
            with self._history() as history:
                layout, actual = history.layouts[name], history.of(name).items("actual")
            parser = self._parsers.setdefault(name, CurrentFields())
            fields[name] = parser.of(reader_setup(self._state, name, layout), actual)
        write_fields(self._destination, self._host, fields)
        self._fields, self._fields_until = fields, until


def _origin_id(state: StateDir) -> str:
    """An id for this machine and this state directory."""
    machine = b""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_bytes()
    return sha256(machine + os.fsencode(f"{socket.gethostname()}\0{state.path}")).hexdigest()[:12]
