"""A history in memory, made of many hosts' exports. Its targets are named host/target, or host/target~id."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import duckdb

from driftline.schemas.errors import DriftlineError
from driftline.schemas.traits import TraitsByName
from driftline.store import earlier, schema
from driftline.store.database import cause
from driftline.store.exchange import TABLES
from driftline.store.reader import History

#: The tables that a reader needs, each with a condition on its rows. The condition of `changes` may query the others.
Needs = Mapping[str, str]

_SMALL_TABLES = ("targets", "snapshots", "record_versions", "episodes", "blindness", "change_sets", "audit")
_EVENTFUL = {"snapshots": "changes > 0 OR trigger NOT IN ('rescan', 'command') OR snapshot_id = 1"}
EVERYTHING: Needs = dict.fromkeys((*_SMALL_TABLES, "changes"), "true")
FOR_STATUS: Needs = dict.fromkeys(("targets", "snapshots", "episodes", "blindness"), "true")
#: It needs no episodes: the number of a change set's open findings comes from its host's status.
FOR_ACTIVITY: Needs = {"targets": "true", "change_sets": "true"}
FOR_TIMELINE: Needs = {table: "true" for table in EVERYTHING if table != "audit"} | _EVENTFUL
#: A report uses `changes` only to learn which targets have the resources that have drifted.
FOR_REPORT: Needs = {
    **dict.fromkeys(_SMALL_TABLES, "true"),
    "changes": "side = 'actual' AND previous IS NULL "
    "AND store.last_segment(resource) IN (SELECT store.last_segment(resource) FROM store.episodes)",
}
_READS_CHANGES = re.compile(r"(?i)changes|state|_at\s*\(|query")
_PUBLIC_VIEW = re.compile(r"(?ms)^CREATE OR REPLACE ((?:VIEW|MACRO) (\w+)(?: AS|\([^)]*\) AS TABLE))\s(.*?);$")
_IN_FORCE = 'WHERE target NOT IN (FROM store.out_of_force(epoch_us("time"::TIMESTAMPTZ)))'
#: For each view: the clause that keeps it from repeating a row for each history of a host.
_OF_ONE_HISTORY = {
    "changes": "ANTI JOIN store.shared_changes USING (target, snapshot_id, key)",
    "current_state": "WHERE NOT store.is_earlier(target)",
    "state_at": _IN_FORCE,
    "record_at": _IN_FORCE,
}


def needs_of(query: str) -> Needs:
    """The tables that a user's query needs. `changes` is by far the largest, and few queries read it."""
    return EVERYTHING if _READS_CHANGES.search(query) else dict.fromkeys(_SMALL_TABLES, "true")


class Origin(NamedTuple):
    """The host and the history that some rows come from."""

    host: str
    #: Empty for its present history, and else `~` and the history's id.
    suffix: str = ""


class MergedStore:
    def __init__(self) -> None:
        self._connection = schema.connect(":memory:", settings={"allocator_flush_threshold": "16MB"})
        schema.migrate(self._connection)
        self._connection.execute(schema.sql("earlier_histories"))

    def columns(self, table: str) -> list[str]:
        return self._connection.sql(f"FROM store.{table}").columns

    def add_journal(self, table: str, parts: Sequence[tuple[Origin, Any]], condition: str) -> None:
        """Add the rows of one table from hosts' journals. Only those that meet the SQL `condition` are kept."""
        import pyarrow

        def with_origin(origin: Origin, rows: Any) -> Any:
            rows = rows.append_column("host", pyarrow.repeat(origin.host, rows.num_rows))
            return rows.append_column("history", pyarrow.repeat(origin.suffix, rows.num_rows))

        with self._reporting_errors():
            batch = pyarrow.concat_tables([with_origin(*part) for part in parts], promote_options="permissive")
            self._connection.register("batch", batch.combine_chunks())
            named = "SELECT * EXCLUDE (host, history) REPLACE (host || '/' || target || history AS target) FROM batch"
            self._connection.execute(f"INSERT INTO store.{table} BY NAME {named} WHERE {condition}")
            self._connection.unregister("batch")

    def add_tables(self, tables: Mapping[str, Any], present: str | None) -> None:
        """Add what one host's tables for query engines hold. `present` is the id of its present history, if known."""
        with self._reporting_errors():
            self._connection.execute("SET VARIABLE present = ?::VARCHAR", [present])
            for table in TABLES:
                empty = f"SELECT *, '' AS host FROM ({schema.sql(f'queries/export_{table}')}) LIMIT 0"
                rows = tables.get(table) or self._connection.sql(empty).to_arrow_table()
                self._connection.register(f"exported_{table}", rows)
            self._connection.execute(schema.sql("merge_exports"))
            for table in TABLES:
                self._connection.unregister(f"exported_{table}")

    def drop(self, origin: Origin) -> None:
        """Remove an earlier history, or a whole host, that could be read only in part."""
        for table in EVERYTHING:
            self._connection.execute(
                f"DELETE FROM store.{table} WHERE store.host_of(target) = ? AND ends_with(target, ?)", list(origin)
            )

    def resolve_earlier_histories(self, needs: Needs, retired_at: Mapping[str, int], for_queries: bool) -> None:
        """Drop the rows that a host's histories share, and close the earlier ones' episodes, as `needs` requires."""
        if not earlier.any_earlier(self._connection):
            return
        if needs is FOR_TIMELINE:  # A timeline shows only what was recorded, so nothing is closed for it.
            earlier.drop_shared_events(self._connection)
            return
        earlier.end(self._connection, retired_at)
        if for_queries:
            earlier.drop_shared(self._connection, but=["changes"])
            earlier.prepare_for_queries(self._connection)
        elif needs is not FOR_STATUS:  # The status at a time is read from one history, which must be whole.
            earlier.drop_shared(self._connection, but=["record_versions"])

    def add_blind_spots(self, spots: Sequence[tuple[str, str, int]]) -> None:
        """Mark whole targets as blind. Each spot is a target's name, the reason, and the time when it began."""
        if spots:
            self._connection.execute(
                "INSERT INTO store.blindness (target, reason, since, taken_at, snapshot_id, side, scope) "
                "SELECT unnest($1), unnest($2), unnest($3), unnest($3), 0, 'actual', '.'",
                [list(column) for column in zip(*spots, strict=True)],
            )

    def add_host_columns(self) -> None:
        """For a user's own SQL: give each public view a `host` column, and a `target` without the host's name."""
        own_name = "split_part(store.place_of({}), '/', -1)"
        columns = f"store.host_of(target) AS host, * REPLACE ({own_name.format('target')} AS target)"
        has_earlier = earlier.any_earlier(self._connection)
        for head, name, body in _PUBLIC_VIEW.findall(schema.sql("views")):
            body = body.replace("s.target = target_name", f"{own_name.format('s.target')} = target_name")
            chosen = _OF_ONE_HISTORY.get(name, "") if has_earlier else ""
            self._connection.execute(f"CREATE OR REPLACE {head} SELECT {columns} FROM (\n{body}\n) {chosen}")
        schema.comment_columns(self._connection, {"host": "The host's name in the fleet."})
        self._connection.execute("DROP TABLE IF EXISTS latest; DROP TABLE IF EXISTS whole")

    def history(self, traits: TraitsByName) -> History:
        self._connection.execute(
            "DELETE FROM store.targets WHERE layout NOT IN (SELECT unnest(?)) "
            "OR rowid NOT IN (SELECT min(rowid) FROM store.targets GROUP BY target)",
            [list(traits)],
        )
        return History(self._connection, traits, is_fleet=True)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, duckdb.OutOfMemoryException):
            raise DriftlineError("there is not enough memory to read its export") from None
        except (duckdb.Error, TypeError, ValueError) as error:
            raise DriftlineError(f"its export does not have the expected columns: {cause(error)[:200]}") from None
