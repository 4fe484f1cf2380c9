"""The queue of file versions whose fields have yet to be read, and the rows that reading them gives.

Parsing is left out of the commit, so that it delays neither a detection nor a baseline.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from driftline.schemas.history import Side
from driftline.store import rows, schema
from driftline.store.schema import Connection

_FIELD_COLUMNS = (
    *("target", "snapshot_id", "taken_at", "side", "resource"),
    *("suffix", "previous", "value", "in_state", "in_changes", "change_set", "changed_by"),
)


class Version(NamedTuple):
    """One change of a file's content. `previous` and `value` are checksums, which name its kept texts."""

    position: int
    target: str
    snapshot_id: int
    taken_at: int
    side: Side
    resource: str
    previous: str | None
    value: str | None
    change_set: int | None
    changed_by: str | None
    wants_diff: bool
    #: The suffixes of the fields that a record declares, whose changes are rows already.
    declared: list[str] | None


class FieldRow(NamedTuple):
    suffix: str
    previous: str | None
    value: str | None
    in_state: bool
    in_changes: bool
    #: Whether the version's writer is known to have made this change.
    is_attributed: bool


class ParsedVersion(NamedTuple):
    version: Version
    fields: Sequence[FieldRow]
    diff: str | None
    by_field: bool


def backlog(connection: Connection) -> int:
    """How many versions wait, in the queue or outside it."""
    return int(connection.execute("SELECT count(*) FROM store.waiting_versions").fetchall()[0][0])


def enqueue_new(connection: Connection) -> None:
    """Queue the versions of all snapshots since the last call."""
    _enqueue(connection, "snapshot_id > (SELECT queued_until FROM store.meta)", {})
    connection.execute("UPDATE store.meta SET queued_until = (SELECT max(snapshot_id) FROM store.snapshots)")


def enqueue_again(connection: Connection, target: str, resources: Collection[str]) -> None:
    """Forget all that was read from some files' texts, and queue their versions again."""
    chosen = "target = $target AND resource IN (SELECT unnest($resources::VARCHAR[]))"
    parameters = {"target": target, "resources": list(resources)}
    for table in ("fields", "unparsed"):
        connection.execute(f"DELETE FROM store.{table} WHERE {chosen}", parameters)
    connection.execute(f"UPDATE store.changes SET diff = NULL, by_field = NULL WHERE {chosen}", parameters)
    _enqueue(connection, f"{chosen} AND snapshot_id <= (SELECT queued_until FROM store.meta)", parameters)


def enqueue_present(connection: Connection, target: str, snapshot_id: int, taken_at: int) -> None:
    """Queue a target's files as they are at its latest snapshot, because new rules may give them other fields."""
    enqueue_new(connection)
    parameters = {"target": target, "snapshot_id": snapshot_id, "taken_at": taken_at}
    connection.execute(schema.sql("queries/enqueue_present"), parameters)


def _enqueue(connection: Connection, condition: str, parameters: Mapping[str, object]) -> None:
    connection.execute(schema.sql("queries/enqueue").replace("$condition", condition), parameters)


def first_versions(connection: Connection, count: int) -> list[Version]:
    query = (
        f"SELECT {', '.join(Version._fields)} FROM store.unparsed "
        "WHERE position < (SELECT min(position) FROM store.unparsed) + ? ORDER BY position"
    )
    return list(map(Version._make, connection.execute(query, [count]).fetchall()))


def stored_fields(connection: Connection, versions: Sequence[Version]) -> list[rows.Row]:
    """For some versions' files: target, side, resource, suffix, last known value, and whether it still holds."""
    if not (edited := [version for version in versions if version.previous is not None]):
        return []
    parameters = {"targets": [each.target for each in edited], "resources": [each.resource for each in edited]}
    return connection.execute(schema.sql("queries/stored_fields"), parameters).fetchall()


def save(connection: Connection, parsed: Sequence[ParsedVersion]) -> None:
    """Store what was read from the first versions of the queue, and take them out of it."""
    fields = (_field_row(each.version, row) for each in parsed for row in each.fields)
    rows.insert(connection, "fields", {}, _FIELD_COLUMNS, fields)
    if diffs := [(each.version.position, each.diff, each.by_field) for each in parsed if each.diff or each.by_field]:
        connection.execute(schema.sql("queries/save_diffs"), list(map(list, zip(*diffs, strict=True))))
    connection.execute("DELETE FROM store.unparsed WHERE position <= ?", [parsed[-1].version.position])


def _field_row(version: Version, row: FieldRow) -> rows.Row:
    place = version.target, version.snapshot_id, version.taken_at, version.side, version.resource
    writer = (version.change_set, version.changed_by) if row.is_attributed else (None, None)
    in_changes = row.in_changes and row.suffix not in (version.declared or ())
    return *place, row.suffix, row.previous, row.value, row.in_state, in_changes, *writer
