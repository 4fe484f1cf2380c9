"""The history as Arrow tables for an export, and a history in memory made from many exports."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb

from driftline.schemas.errors import DriftlineError
from driftline.schemas.traits import TraitsByName
from driftline.store import schema
from driftline.store.database import cause
from driftline.store.reader import History

#: In the order in which they are written: a snapshot appears only after what it holds.
TABLES = ("changes", "episodes", "snapshots")


def store_id(history: History) -> str:
    return str(history.query("SELECT store_id FROM store.meta").rows[0][0])


def new_days(history: History, table: str, target: str, after: int) -> Iterator[tuple[str, int, int, Any]]:
    """A target's rows after a snapshot, day by day: the day, its first and last snapshot, and an Arrow table."""
    rows = f"FROM ({schema.sql(f'queries/export_{table}')}) WHERE target = $target AND snapshot_id > $after"
    days = f"SELECT taken_at::DATE::VARCHAR, min(snapshot_id), max(snapshot_id) {rows} GROUP BY 1 ORDER BY 2"
    for day, first, last in history.query(days, {"target": target, "after": after}).rows:
        query = f"SELECT * EXCLUDE (target) {rows} AND snapshot_id <= $last ORDER BY snapshot_id"
        parameters = {"target": target, "after": first - 1, "last": last}
        yield day, first, last, history.connection.sql(query, params=parameters).to_arrow_table()


@contextmanager
def merged_history(datasets: Mapping[str, Any], traits: TraitsByName) -> Iterator[History]:
    """A history whose targets are named host/target. It holds what a report needs, and no values of items."""
    with schema.connect(":memory:") as connection:
        schema.upgrade(connection, is_new=True)
        try:
            for table in TABLES:
                if table in datasets:
                    connection.register(f"exported_{table}", datasets[table])
                else:
                    empty = f"SELECT *, '' AS host FROM ({schema.sql(f'queries/export_{table}')})"
                    connection.execute(f"CREATE TEMP TABLE exported_{table} AS {empty}")
            connection.execute(schema.sql("merge_exports"))
        except duckdb.Error as error:
            raise DriftlineError(f"the exports cannot be read: {cause(error)}") from None
        yield History(connection, traits)
