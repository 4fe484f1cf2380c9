"""The database file: open it safely, publish consistent copies, and rewrite it to give space back."""

import logging
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import duckdb

from driftline.schemas.errors import StoreError, reason
from driftline.statedir.names import StateDir
from driftline.statedir.ownership import give_to_owner_of
from driftline.store import schema
from driftline.store.checkpoint import checkpoint, undo_broken_checkpoint
from driftline.store.schema import Connection

log = logging.getLogger(__name__)

# Checkpoints happen only when publishing. In between, commits go to the WAL, so the file can be copied.
_SETTINGS = {"checkpoint_threshold": "1TB", "threads": "1", "allocator_flush_threshold": "16MB"}
#: A migration that needs more puts the rest in a temporary folder beside the database.
_UPGRADE_MEMORY = "500MB"


def cause(error: Exception) -> str:
    """One line that says why a file or a query failed."""
    return reason(error) if isinstance(error, OSError) else str(error).partition("\n")[0]


class Database:
    """The history's file, for the holder of the lock. After a failure, the next use opens it again."""

    def __init__(self, state: StateDir) -> None:
        self._state = state
        self._connection_lock = threading.RLock()
        self._publish_lock = threading.RLock()
        self._connection: Connection | None = None
        # Closing any descriptor of the file would drop DuckDB's lock, so this one stays open as long as the connection.
        self._descriptor = -1
        self._dirty = os.path.exists(state.unpublished) or not os.path.exists(state.history)
        #: A second path to which the copy is published, readable by a group.
        self.publish_to: str | None = None
        #: Why the last write failed.
        self.failure: str | None = None
        #: How often the file has been opened. It tells callers that their cached ids may be stale.
        self.opened = 0
        #: How often the file was deleted or replaced while it was open.
        self.losses = 0
        self.verify()

    def _open(self) -> Connection:
        path = self._state.database
        if not os.path.exists(path):
            self._create()
        undo_broken_checkpoint(self._state)
        shutil.rmtree(f"{path}.tmp", ignore_errors=True)  # What a killed migration had put aside.
        try:
            with schema.connect(path, read_only=True) as probe:
                current = schema.is_current(probe, path)
        except duckdb.OutOfMemoryException:
            raise StoreError(f"there is not enough memory to open {path}") from None
        except duckdb.Error as error:
            raise StoreError(
                f"{path} cannot be opened, and was left as it is: {cause(error)}. "
                "If it is damaged, restore it from a backup or from history.duckdb beside it"
            ) from None
        self._connection = connection = schema.connect(path, settings=_SETTINGS)
        self._descriptor = os.open(path, os.O_RDONLY)
        self.opened += 1
        connection.execute("PRAGMA disable_checkpoint_on_shutdown")  # It would bypass `checkpoint`.
        if not current:
            self._upgrade(connection)
        return connection

    def _upgrade(self, connection: Connection) -> None:
        self._mark_unpublished()
        if (stored := schema.format_of(connection)) < len(schema.migrations()):
            log.warning("upgrading the history from format %d to %d", stored, len(schema.migrations()))
            self.request_compaction()
        connection.execute(f"SET memory_limit = '{_UPGRADE_MEMORY}'")
        schema.upgrade(connection, is_new=False)
        connection.execute("RESET memory_limit")

    def _create(self) -> None:
        if self.opened or os.path.exists(self._state.history):
            raise StoreError(
                f"{self._state.database} is missing. To go on from the last copy, copy history.duckdb to it"
            )
        with self._replacement() as path, schema.connect(path) as connection:
            schema.upgrade(connection, is_new=True)

    @contextmanager
    def _replacement(self) -> Iterator[str]:
        """A path at which to build the next database file. It replaces the present one only when it is complete."""
        path = self._state.database + ".new"
        try:
            _remove(path, path + ".wal")
            yield path
            os.chmod(path, 0o600)
            self._close()
            os.replace(path, self._state.database)
        finally:
            _remove(path, path + ".wal")

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """The connection, for this thread alone. Any exception closes it, which rolls back an open transaction."""
        with self._connection_lock:
            try:
                yield self._connected()
            except BaseException as error:
                self._close()
                if isinstance(error, duckdb.Error | OSError):
                    self.failure = f"cannot use {self._state.database}: {cause(error)}"
                    raise StoreError(self.failure) from None
                raise

    def _connected(self) -> Connection:
        try:
            if self._connection is not None and not self._is_in_place():
                self._rescue(self._connection)
            return self._connection or self._open()
        except StoreError as error:
            self.failure = str(error)
            raise

    def _is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self._state.database))
        except FileNotFoundError:
            return False

    def _rescue(self, connection: Connection) -> NoReturn:
        """Save a database file that was deleted or replaced as the readers' copy, while it is still open."""
        self.losses += 1
        connection.execute("CHECKPOINT")
        self._copy(self._state.history, 0o600, self.opened)
        raise StoreError(
            f"{self._state.database} was deleted or replaced while in use. "
            "All that it held is in history.duckdb beside it: to go on, copy that to it"
        )

    def verify(self) -> None:
        """Raise StoreError if the file is no longer there."""
        with self.reading():
            pass

    @contextmanager
    def transaction(self, rewrites: bool = False) -> Iterator[Connection]:
        """A transaction. `rewrites` says that old values are removed, and must not linger in free blocks."""
        with self.reading() as connection:
            self._mark_unpublished()
            if rewrites:
                self.request_compaction()
            connection.begin()
            yield connection
            connection.commit()
            self.failure = None

    def _mark_unpublished(self) -> None:
        if not self._dirty or not os.path.exists(self._state.unpublished):
            os.close(os.open(self._state.unpublished, os.O_WRONLY | os.O_CREAT, 0o600))
        self._dirty = True

    def request_compaction(self) -> None:
        """Have the next publish rewrite the file. The request is a marker that is not empty, so it survives a crash."""
        with open(self._state.unpublished, "w") as marker:
            marker.write("compact\n")
        self._dirty = True

    def publish(self) -> None:
        """Bring the readers' copy up to date. Commits wait only for the checkpoint, not for the copy."""
        with self._publish_lock:
            with self.reading() as connection:
                if not self._dirty and all(map(os.path.exists, self._copies())):
                    return
                self._mark_unpublished()
                checkpoint(self._state, connection, self._descriptor)
                if os.path.getsize(self._state.unpublished):
                    self._compact(connection)
                self._dirty, opened = False, self.opened
            try:
                for path, mode in self._copies().items():
                    self._copy(path, mode, opened)
            except OSError as error:
                self._dirty = True
                self.failure = f"cannot publish the history to {path}: {reason(error)}"
                raise StoreError(self.failure) from None
            with self._connection_lock:
                self.failure = None
                if not self._dirty:
                    _remove(self._state.unpublished)

    def _copies(self) -> dict[str, int]:
        return {self._state.history: 0o600} | ({self.publish_to: 0o640} if self.publish_to else {})

    def _copy(self, path: str, mode: int, opened: int) -> None:
        os.makedirs(os.path.dirname(path), mode=0o750, exist_ok=True)
        temporary = path + ".new"
        try:
            _remove(temporary)
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as copy:
                os.fchmod(copy.fileno(), mode)
                give_to_owner_of(os.path.dirname(path), copy.fileno())
                offset = 0
                while sent := os.sendfile(copy.fileno(), self._descriptor, offset, 1 << 26):
                    offset += sent
                os.fsync(copy.fileno())
            if self.opened != opened or self._connection is None:
                raise OSError("the database was reopened during the copy")
            os.replace(temporary, path)
        finally:
            _remove(temporary)

    def _compact(self, connection: Connection) -> None:
        """Copy the live rows to a new file, because DuckDB never shrinks one by much."""
        with self._replacement() as path:
            with schema.connect(path) as fresh:
                schema.upgrade(fresh, is_new=True)
            quoted = path.replace("'", "''")
            connection.execute(f"ATTACH '{quoted}' AS fresh; DELETE FROM fresh.store.meta")
            tables = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'fresh'"
            for (table,) in connection.execute(tables).fetchall():
                connection.execute(f"INSERT INTO fresh.store.{table} BY NAME FROM store.{table}")
            connection.execute("CHECKPOINT fresh; DETACH fresh")
        os.truncate(self._state.unpublished, 0)
        self._open()

    def _close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(duckdb.Error):
                connection.close()
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def close(self) -> None:
        with self._publish_lock, self._connection_lock:
            self._close()


def _remove(*paths: str) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)
