"""Query a history for an export: its rows as Arrow tables, and checks that earlier exports still match it."""

import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

from driftline.schemas.fleet import Cursor
from driftline.store import schema
from driftline.store.reader import History

#: The tables for query engines, in the order in which they are written: a snapshot appears only after its rows.
TABLES = ("changes", "episodes", "snapshots")
#: The columns that tell a snapshot from one of the same number in another history.
IDENTITY = ["target", "snapshot_id", "taken_at", "duration"]
#: The approximate number of rows in one batch of an export. The rows of one snapshot are never split.
BATCH = 20_000


class Extent(NamedTuple):
    """How much a history holds."""

    store_id: str
    cursor: Cursor
    was_pruned: bool
    #: For each target, its last snapshot, and the last that changed the actual state.
    last_snapshots: dict[str, int]
    last_changes: dict[str, int | None]


def extent_of(history: History) -> Extent:
    store_id, event, was_pruned = history.query(
        "SELECT store_id, (SELECT coalesce(max(id), 0) FROM store.audit), EXISTS (FROM store.prunings) FROM store.meta"
    ).rows[0]
    found = history.query(
        "SELECT target, max(snapshot_id), max(snapshot_id) FILTER (changes > 0) FROM store.snapshots GROUP BY target"
    ).rows
    last = {target: snapshot for target, snapshot, _ in found}
    changed = {target: snapshot for target, _, snapshot in found}
    return Extent(store_id, Cursor(max(last.values(), default=0), event), was_pruned, last, changed)


def end_of_batch(history: History, after: Cursor, end: Cursor) -> Cursor:
    """Where the next batch ends: before it is too large for memory, and before a snapshot whose fields are missing."""
    last = history.named("export_batch_end", after=after.snapshot, size=BATCH).rows[0][0]
    if last is None or last >= end.snapshot:
        return end
    query = "SELECT min(id) - 1 FROM store.audit WHERE id > $after AND happened_at > $time"
    event = history.query(query, {"after": after.event, "time": latest_time(history, Cursor(last))}).rows[0][0]
    return Cursor(last, end.event if event is None else event)


def latest_time(history: History, until: Cursor) -> int:
    """The time of the latest snapshot or event up to a point."""
    query = (
        "SELECT greatest((SELECT max(taken_at) FROM store.snapshots WHERE snapshot_id <= $snapshot), "
        "(SELECT max(happened_at) FROM store.audit WHERE id <= $event), 0)"
    )
    return int(history.query(query, until._asdict()).rows[0][0])


def journal_rows(history: History, after: Cursor, until: Cursor) -> dict[str, Any]:
    """What each table of the store has gained between two points."""
    tables = {}
    for name, query in re.findall(r"(?ms)^-- (\w+)\n(.*?);$", schema.sql("queries/export_journal")):
        parameters = {"after": after.snapshot, "until": until.snapshot}
        if name == "audit":
            parameters = {"after": after.event, "until": until.event}
        tables[name] = history.connection.sql(query, params=parameters).to_arrow_table()
    return tables


def rows_digest(history: History, until: Cursor) -> str:
    """A digest of the rows up to a point. It changes when they are sealed, re-dated or pruned."""
    sums = history.named("export_digest", snapshot=until.snapshot, event=until.event).rows[0][0]
    return sha256(sums.encode()).hexdigest()[:16]


def first_foreign(history: History, snapshots: Any) -> int | None:
    """The number of the first exported snapshot that does not belong to this history, if there is one."""
    history.connection.register("exported", snapshots.select(IDENTITY))
    try:
        found: int | None = history.named("export_fork").rows[0][0]
    finally:
        history.connection.unregister("exported")
    return found


def intact_after(history: History) -> Cursor:
    """The point after which nothing has been pruned."""
    return Cursor(*history.named("export_intact").rows[0])


def table_rows(history: History, history_id: str, table: str, target: str, after: int, until: int) -> Any:
    """A target's rows in a table for query engines, between two snapshots."""
    query = (
        f"SELECT * EXCLUDE (target) REPLACE ($history::VARCHAR AS store_id) {_rows_of(table)} "
        "ORDER BY snapshot_id, COLUMNS(*)"
    )
    parameters = {"history": history_id, "target": target, "after": after, "until": until}
    return history.connection.sql(query, params=parameters).to_arrow_table()


def new_days(
    history: History, history_id: str, table: str, target: str, after: int, until: int
) -> Iterator[tuple[str, int, Any]]:
    """A target's rows between two snapshots, by day and batch: the day, its first snapshot, and an Arrow table."""
    days = (
        "SELECT day, min(snapshot_id), max(snapshot_id) FROM ("
        "SELECT snapshot_id, any_value(taken_at)::DATE::VARCHAR AS day, "
        "sum(count(*)) OVER (ORDER BY snapshot_id) AS so_far "
        f"{_rows_of(table)} GROUP BY snapshot_id"
        f") GROUP BY day, so_far // {BATCH} ORDER BY 2"
    )
    for day, first, last in history.query(days, {"target": target, "after": after, "until": until}).rows:
        yield day, first, table_rows(history, history_id, table, target, first - 1, last)


def _rows_of(table: str) -> str:
    rows = schema.sql(f"queries/export_{table}")
    return f"FROM ({rows}) WHERE target = $target AND snapshot_id > $after AND snapshot_id <= $until"
