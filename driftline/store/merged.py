"""A history in memory, made of many hosts' exports. Its targets are named host/target."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from driftline.schemas.errors import DriftlineError
from driftline.schemas.traits import TraitsByName
from driftline.store import schema
from driftline.store.database import cause
from driftline.store.exchange import TABLES
from driftline.store.reader import History

#: The tables that a reader needs, each with a condition on its rows. Conditions of `changes` may read the others.
Needs = Mapping[str, str]

_SMALL = ("targets", "snapshots", "record_versions", "episodes", "blindness", "change_sets", "audit")
_EVENTFUL = {"snapshots": "changes > 0 OR trigger NOT IN ('rescan', 'command') OR snapshot_id = 1"}
EVERYTHING: Needs = dict.fromkeys((*_SMALL, "changes"), "true")
FOR_STATUS: Needs = dict.fromkeys(("targets", "snapshots", "episodes", "blindness"), "true")
#: How much of a change set is still open is taken from its host's status.
FOR_ACTIVITY: Needs = {"targets": "true", "change_sets": "true"}
FOR_TIMELINE: Needs = {table: "true" for table in EVERYTHING if table != "audit"} | _EVENTFUL
#: A report asks of the changes only which targets have the resources that have drifted.
FOR_REPORT: Needs = {
    **dict.fromkeys(_SMALL, "true"),
    "changes": "side = 'actual' AND previous IS NULL "
    "AND store.last_segment(resource) IN (SELECT store.last_segment(resource) FROM store.episodes)",
}
_READS_CHANGES = re.compile(r"(?i)changes|state|_at\s*\(|query")
_PUBLIC = re.compile(r"(?ms)^CREATE OR REPLACE (VIEW \w+ AS|MACRO \w+\([^)]*\) AS TABLE)\s(.*?);$")


def needs_of(query: str) -> Needs:
    """The items of each host are by far the most rows, and few queries ask for them."""
    return EVERYTHING if _READS_CHANGES.search(query) else dict.fromkeys(_SMALL, "true")


class MergedStore:
    def __init__(self) -> None:
        self._connection = schema.connect(":memory:", settings={"allocator_flush_threshold": "16MB"})
        schema.upgrade(self._connection, is_new=True)

    def columns(self, table: str) -> list[str]:
        return self._connection.sql(f"FROM store.{table}").columns

    def add_journal(self, table: str, parts: Sequence[Any], condition: str) -> None:
        """Add rows of a table, each with its host."""
        import pyarrow

        with self._refusing():
            self._connection.register(
                "batch", pyarrow.concat_tables(parts, promote_options="permissive").combine_chunks()
            )
            named = "SELECT * EXCLUDE (host) REPLACE (host || '/' || target AS target) FROM batch"
            self._connection.execute(f"INSERT INTO store.{table} BY NAME {named} WHERE {condition}")
            self._connection.unregister("batch")

    def add_tables(self, tables: Mapping[str, Any]) -> None:
        """Add what the tables for query engines hold, which is all that there is of an export of format 1."""
        with self._refusing():
            for table in TABLES:
                empty = f"SELECT *, '' AS host FROM ({schema.sql(f'queries/export_{table}')}) LIMIT 0"
                rows = tables.get(table) or self._connection.sql(empty).to_arrow_table()
                self._connection.register(f"exported_{table}", rows)
            self._connection.execute(schema.sql("merge_exports"))
            for table in TABLES:
                self._connection.unregister(f"exported_{table}")

    def drop(self, host: str) -> None:
        """Take out a host of which only a part could be read."""
        for table in EVERYTHING:
            self._connection.execute(
                f"DELETE FROM store.{table} WHERE regexp_replace(target, '/[^/]*$', '') = ?", [host]
            )

    def add_blind_spots(self, spots: Sequence[tuple[str, str, int]]) -> None:
        """Each is a whole target, with the reason and the time since which it cannot be seen."""
        if spots:
            self._connection.execute(
                "INSERT INTO store.blindness (target, reason, since, taken_at, snapshot_id, side, scope) "
                "SELECT unnest($1), unnest($2), unnest($3), unnest($3), 0, 'actual', '.'",
                [list(column) for column in zip(*spots, strict=True)],
            )

    def part_hosts_from_targets(self) -> None:
        """Give each view of the contract a `host`, and `target` as it is on that host. For a user's own queries."""
        columns = "regexp_replace(target, '/[^/]*$', '') AS host, * REPLACE (split_part(target, '/', -1) AS target)"
        for head, body in _PUBLIC.findall(schema.sql("views")):
            body = body.replace("s.target = target_name", "split_part(s.target, '/', -1) = target_name")
            self._connection.execute(f"CREATE OR REPLACE {head} SELECT {columns} FROM (\n{body}\n)")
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
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, TypeError, ValueError) as error:
            raise DriftlineError(f"its export does not have the expected columns: {cause(error)[:200]}") from None
