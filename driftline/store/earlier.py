"""Fit the earlier histories of a fleet's hosts in beside their present ones, in a merged store.

A host has an earlier history after a restore or a fresh state directory, and a retired host has no other.
"""

from collections.abc import Iterable, Mapping

from driftline.store import schema
from driftline.store.schema import Connection

#: For each table, the columns by which a row, or all rows of an episode, are known to be the same in two histories.
_IDENTITIES = {
    "snapshots": "snapshot_id, taken_at",
    "changes": "snapshot_id, taken_at, side, resource, suffix",
    "fields": "snapshot_id, taken_at, side, resource, suffix",
    "record_versions": "snapshot_id, taken_at",
    "episodes": "id, detected_at",
    "blindness": "side, scope, since",
    "change_sets": "id, snapshot_id, taken_at",
    "audit": "id, happened_at",
}
_NUMBERS = {
    "snapshots": ("snapshot_id",),
    "changes": ("snapshot_id", "change_set"),
    "fields": ("snapshot_id", "change_set"),
    "shared_snapshots": ("snapshot_id",),
    "record_versions": ("snapshot_id",),
    "episodes": ("snapshot_id", "id", "returned_from", "change_set"),
    "change_sets": ("snapshot_id", "id"),
    "audit": ("id", "change_set"),
}


def any_earlier(connection: Connection) -> bool:
    return bool(connection.execute("FROM store.relatives LIMIT 1").fetchall())


def _shared(table: str, identity: str) -> str:
    """A query for the rows that a history has from before it forked, and that another one has too."""
    return (
        f"SELECT t.rowid FROM store.{table} t JOIN store.relatives r USING (target) "
        f"QUALIFY rank() OVER (PARTITION BY r.place, {identity} ORDER BY r.is_earlier, t.target DESC) > 1"
    )


def drop_shared(connection: Connection, but: Iterable[str] = ()) -> None:
    """Keep what happened before a fork only once. An episode that was open at the fork counts in the latest history."""
    for table in _IDENTITIES.keys() - set(but):
        connection.execute(f"DELETE FROM store.{table} WHERE rowid IN ({_shared(table, _IDENTITIES[table])})")


def drop_shared_events(connection: Connection) -> None:
    """For a timeline: keep all that happened to an episode after a fork, in either history."""
    # A timeline knows a history's first snapshot by the first version of its record.
    drop_shared(connection, but=["record_versions", "episodes"])
    shared = _shared("episodes", "id, detected_at, snapshot_id, taken_at")
    connection.execute(f"DELETE FROM store.episodes WHERE rowid IN ({shared})")


def end(connection: Connection, retired_at: Mapping[str, int]) -> None:
    connection.execute(
        "INSERT INTO store.retired SELECT unnest(?::VARCHAR[]), unnest(?::BIGINT[])",
        [list(retired_at), list(retired_at.values())],
    )
    connection.execute(schema.sql("end_histories"))


def prepare_for_queries(connection: Connection) -> None:
    """Number the earlier histories below zero, so that a join on a host and a number finds one row.

    Shared changes stay, because the state at a time is made of them, and are listed for the view to leave out.
    """
    connection.execute(
        "INSERT INTO store.shared_snapshots SELECT DISTINCT target, snapshot_id "
        f"FROM store.changes WHERE side = 'actual' AND rowid IN ({_shared('changes', 'snapshot_id, taken_at')})"
    )
    drop_shared(connection, but=["changes", "fields"])
    connection.execute(
        "DELETE FROM store.snapshots WHERE (target, snapshot_id) IN (SELECT (target, snapshot_id) FROM store.ended)"
    )
    highest = " UNION ALL ".join(
        f"SELECT target, max(greatest({', '.join(columns)})) AS number FROM store.{table} GROUP BY target"
        for table, columns in _NUMBERS.items()
    )
    connection.execute(
        "CREATE TABLE store.shifts AS WITH named AS ("
        "SELECT target, host, history, ended_at, number "
        f"FROM ({highest}) JOIN store.ended USING (target) JOIN store.relatives USING (target)"
        ") SELECT unnest(list(DISTINCT target)) AS target, "
        "sum(max(number) + 1) OVER (PARTITION BY host ORDER BY max(ended_at) DESC, history)::BIGINT AS shift "
        "FROM named GROUP BY host, history"
    )
    for table, columns in _NUMBERS.items():
        shifted = ", ".join(f"{column} = {column} - shift" for column in columns)
        connection.execute(f"UPDATE store.{table} t SET {shifted} FROM store.shifts s WHERE s.target = t.target")
