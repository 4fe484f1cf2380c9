"""Connect to a database file, and bring its tables and views up to this release."""

import re
import zlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import duckdb

from driftline.schemas.errors import StoreError

Connection = duckdb.DuckDBPyConnection

_SQL = files("driftline.schemas") / "sql"
_COMMENTED_COLUMN = re.compile(r"(\w+),? +-- (.+)")
_OBJECT = re.compile(r"^CREATE OR REPLACE (?:VIEW|MACRO) ([\w.]+)", re.MULTILINE)


@cache
def sql(name: str) -> str:
    return _SQL.joinpath(f"{name}.sql").read_text(encoding="utf-8")


@cache
def migrations() -> tuple[str, ...]:
    """The migrations, in order. A store's format version is the number of them that it has run."""
    names = sorted(entry.name for entry in (_SQL / "migrations").iterdir() if entry.name.endswith(".sql"))
    return tuple(sql(f"migrations/{name.removesuffix('.sql')}") for name in names)


def _views_checksum() -> str:
    return f"{zlib.crc32(sql('views').encode()):08x}"


def connect(path: str, read_only: bool = False, settings: Mapping[str, str] | None = None) -> Connection:
    config = {"autoinstall_known_extensions": "false", "storage_compatibility_version": "v1.4.0", **(settings or {})}
    connection = duckdb.connect(path, read_only=read_only, config={**config})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def is_current(connection: Connection, path: str) -> bool:
    """Whether the file needs no upgrade. One from a newer release is refused."""
    row = connection.execute("SELECT format, views FROM store.meta").fetchone()
    if row is None:
        raise StoreError(f"{path} is damaged: it has no format version. Restore it from a backup")
    if row[0] > len(migrations()):
        raise StoreError(
            f"{path} has format {row[0]}, from a newer release of Driftline; this one reads up to "
            f"{len(migrations())}. Upgrade Driftline. The file was left as it is"
        )
    return bool(row == (len(migrations()), _views_checksum()))


def format_of(connection: Connection) -> int:
    return int(connection.execute("SELECT format FROM store.meta").fetchall()[0][0])


def upgrade(connection: Connection, is_new: bool) -> None:
    """Run the missing migrations and the views, all or nothing."""
    done = 0 if is_new else format_of(connection)
    connection.begin()
    migrate(connection, done)
    comment_columns(connection, {})
    connection.commit()


def migrate(connection: Connection, done: int = 0) -> None:
    """Run the migrations after the first `done`, and the views. Column comments are left out, because they are slow."""
    for script in (*migrations()[done:], sql("views")):
        connection.execute(script)
    connection.execute("UPDATE store.meta SET format = ?, views = ?", [len(migrations()), _views_checksum()])


def comment_columns(connection: Connection, more: Mapping[str, str]) -> None:
    """Comment each view's columns from views.sql: from the view or the macro that it reads, or else from `more`."""
    parts = _OBJECT.split(sql("views"))
    bodies = dict(zip(parts[1::2], parts[2::2], strict=True))
    views = connection.execute(
        "SELECT table_name, list(column_name) FROM duckdb_columns() "
        "WHERE schema_name = 'main' AND list_contains(?, table_name) GROUP BY ALL",
        [list(bodies)],
    ).fetchall()
    statements = []
    for name, columns in views:
        macros = [text for macro, text in bodies.items() if f"{macro}(" in bodies[name]]
        comments = dict(_COMMENTED_COLUMN.findall("".join((*macros, bodies[name])))) | dict(more)
        for column in columns:
            text = comments[column].replace("'", "''")
            statements.append(f"""COMMENT ON COLUMN {name}."{column}" IS '{text}'""")
    connection.execute(";".join(statements))
