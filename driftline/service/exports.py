"""Export a host: its history, its status and its current fields."""

import fcntl
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from driftline.collector.layouts.registry import TRAITS
from driftline.exporter.fleet.destination import open_destination
from driftline.exporter.fleet.fields import write_fields
from driftline.exporter.fleet.journal import Journal
from driftline.exporter.fleet.statuses import write_status
from driftline.exporter.fleet.tables import DailyFiles
from driftline.schemas.config import Export
from driftline.schemas.errors import DriftlineError
from driftline.schemas.fleet import Cursor, ExportedTarget, Fields, HostStatus
from driftline.schemas.keys import Style, printable
from driftline.schemas.results import TargetResult
from driftline.service.current_fields import CurrentFields
from driftline.service.texts import reader_setup
from driftline.statedir.names import StateDir
from driftline.statedir.ownership import give_to_owner_of
from driftline.statedir.targets import load_known
from driftline.store import exchange
from driftline.store.exchange import Extent
from driftline.store.reader import History
from driftline.system.clock import now
from driftline.system.files import closing

#: A host is silent once it has missed this many exports, and these seconds more.
_MISSED, _SLACK = 3, 5.0


class Exported(Struct):
    host: str
    files: int
    rows: dict[str, int]


class Present(NamedTuple):
    """How a host stands now."""

    #: Each target, and whether its changes are seen as they happen.
    targets: Sequence[tuple[TargetResult, bool | None]]
    labels: dict[str, str]
    #: The seconds until the next export.
    rhythm: float
    warnings: tuple[str, ...] = ()


class Exporter:
    """The destination says how far the last export got, so one that failed is finished by the next."""

    def __init__(
        self,
        state: StateDir,
        settings: Export,
        history: Callable[[], AbstractContextManager[History]],
        present: Callable[[], Present],
    ) -> None:
        self._state, self._history, self._present = state, history, present
        self._destination = open_destination(settings.to)
        self._host = printable(settings.host or socket.gethostname())
        self._extent: Extent | None = None
        self._journal_files = 0
        self._layouts: dict[str, str] = {}
        #: How far each target's tables and fields are known to have been exported.
        self._tables_until: dict[str, int] = {}
        self._fields_until: dict[str, int | None] = {}
        self._fields: Fields = {}
        self._parsers: dict[str, CurrentFields] = {}

    def export(self) -> Exported:
        """Export all that is new. The history is never held open while the destination is waited for."""
        with self._alone():
            try:
                self._export_journal()
            except DriftlineError as error:
                with suppress(DriftlineError):
                    self.send_status(f"its history is not being exported: {error}")
                raise
            self.send_status()
            done = self._export_tables()
            self._export_fields()
            return done

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Two exports at once would write the same rows twice."""
        with closing(os.open(self._state.export_lock, os.O_RDWR | os.O_CREAT, 0o600)) as lock:
            give_to_owner_of(self._state.path, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _export_journal(self) -> None:
        with self._history() as history:
            store_id = exchange.extent_of(history).store_id
        journal = Journal(self._destination, self._host, store_id)
        with self._history() as history:
            extent, rows = exchange.extent_of(history), exchange.journal_rows(history, journal.cursor)
            self._layouts = {name: layout.name for name, layout in history.layouts.items()}
        journal.has_gap = journal.has_gap or (extent.was_pruned and not journal.files)
        if any(table.num_rows for table in rows.values()):
            journal.add(rows, Cursor(*map(max, extent.cursor, journal.cursor)))
        self._extent, self._journal_files = extent._replace(was_pruned=journal.has_gap), journal.files

    def send_status(self, warning: str | None = None) -> None:
        """Write the status, which is also the heartbeat."""
        present, known = self._present(), load_known(self._state).targets
        targets = []
        for result, watching in present.targets:
            layout, target = self._layouts.get(result.name), known.get(result.name)
            style = TRAITS[layout].style if layout else Style.DOTTED
            targets.append(ExportedTarget(result, layout, style, target.stale_after if target else None, watching))
        status = HostStatus(
            host=self._host,
            labels=present.labels,
            written_at=now(),
            silent_after=_MISSED * present.rhythm + _SLACK,
            state_dir=printable(self._state.path),
            store_id=self._extent.store_id if self._extent else None,
            journal_files=self._journal_files,
            was_pruned=bool(self._extent and self._extent.was_pruned),
            warnings=(*present.warnings, *filter(None, [warning])),
            targets=tuple(targets),
        )
        write_status(self._destination, _origin(self._state), status)

    def _export_tables(self) -> Exported:
        assert self._extent is not None
        done = Exported(self._host, 0, dict.fromkeys(exchange.TABLES, 0))
        for target, last in self._extent.last_snapshots.items():
            if self._tables_until.get(target) == last:
                continue
            files = {
                table: DailyFiles(self._destination, table, self._host, target, self._extent.store_id)
                for table in exchange.TABLES
            }
            with self._history() as history:
                days: list[tuple[str, tuple[str, int, Any]]] = [
                    (table, day)
                    for table in files
                    for day in exchange.new_days(history, table, target, files[table].last)
                ]
            for table, (day, first, rows) in days:
                files[table].add(day, first, rows)
                done.files += 1
                done.rows[table] += rows.num_rows
            self._tables_until[target] = last
        return done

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


def _origin(state: StateDir) -> str:
    """Tells two hosts of one name apart. A new history in the same place keeps it; a clone of the machine does not."""
    machine = b""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_bytes()
    return sha256(machine + os.fsencode(f"{socket.gethostname()}\0{state.path}")).hexdigest()[:12]
