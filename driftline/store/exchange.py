"""The new rows of a history, as Arrow tables for an export."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from driftline.schemas.fleet import Cursor
from driftline.store import schema
from driftline.store.reader import History

#: The tables for query engines, in the order in which they are written: a snapshot appears only after what it holds.
TABLES = ("changes", "episodes", "snapshots")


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


def journal_rows(history: History, after: Cursor) -> dict[str, Any]:
    """What each table of the store has gained."""
    tables = {}
    for name, query in re.findall(r"(?ms)^-- (\w+)\n(.*?);$", schema.sql("queries/export_journal")):
        parameters = {"event": after.event} if "$event" in query else {"snapshot": after.snapshot}
        tables[name] = history.connection.sql(query, params=parameters).to_arrow_table()
    return tables


def new_days(history: History, table: str, target: str, after: int) -> Iterator[tuple[str, int, Any]]:
    """A target's rows after a snapshot, day by day: the day, its first snapshot, and an Arrow table."""
    rows = f"FROM ({schema.sql(f'queries/export_{table}')}) WHERE target = $target AND snapshot_id > $after"
    days = f"SELECT taken_at::DATE::VARCHAR, min(snapshot_id), max(snapshot_id) {rows} GROUP BY 1 ORDER BY 2"
    for day, first, last in history.query(days, {"target": target, "after": after}).rows:
        query = f"SELECT * EXCLUDE (target) {rows} AND snapshot_id <= $last ORDER BY snapshot_id"
        parameters = {"target": target, "after": first - 1, "last": last}
        yield day, first, history.connection.sql(query, params=parameters).to_arrow_table()
