"""A history that is made of many hosts' exports, and on which the views and queries of one host's history run."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import duckdb
from msgspec.structs import replace

from driftline.schemas.actors import HostName
from driftline.schemas.errors import DriftlineError
from driftline.schemas.fleet import HostStatus
from driftline.schemas.times import Period
from driftline.schemas.traits import TraitsByName
from driftline.store import earlier, schema
from driftline.store.database import cause
from driftline.store.exchange import TABLES
from driftline.store.needs import FOR_STATUS, LARGE_TABLES, SMALL_TABLES, Needs
from driftline.store.reader import History
from driftline.store.schema import Connection
from driftline.store.scratch import Scratch

_PLACE_COLUMNS = ("host", "name")
#: Format 2 stored each look of the daemon, and a timeline has no use for those that found nothing.
_EVENTFUL = "changes > 0 OR trigger NOT IN ('rescan', 'command') OR snapshot_id = 1"


class Origin(NamedTuple):
    """The host and the history that some rows come from."""

    host: str
    #: Empty for its present history, and else `~` and the history's id.
    suffix: str = ""


def target_in(host: str, name: str) -> str:
    """What a target of a host's present history is called in a merged one."""
    return f"{host}/{name}"


class FleetHistory(History):
    is_fleet = True

    def __init__(self, connection: Connection, traits: TraitsByName, statuses: Collection[HostStatus]) -> None:
        latest = [
            replace(each, target=target_in(status.host, each.target))
            for status in statuses
            for each in status.latest_looks
        ]
        roots = {(status.host, each.result.name): each.root for status in statuses for each in status.targets}
        places = connection.execute("SELECT target, host, name, history FROM store.places").fetchall()
        self._places: dict[str, tuple[str, str]] = {target: (host, name) for target, host, name, _ in places}
        self._origins = {target: Origin(host, history) for target, host, _, history in places}
        #: The time before which `[export] keep` has pruned each history.
        self.pruned_before: Mapping[Origin, int] = {}
        super().__init__(connection, traits, latest, lambda target: roots.get(self._places[target]))

    def place(self, name: str) -> tuple[HostName, str]:
        return self._places[name]

    def has_ended(self, name: str) -> bool:
        return bool(self._origins[name].suffix)

    def horizons(self, targets: Collection[str]) -> dict[str, int]:
        return {name: self.pruned_before.get(self._origins[name], 0) for name in targets}


def needs_of(query: str) -> Needs:
    """What a user's query needs: the tables without which DuckDB cannot plan it."""
    with closing(MergedStore(Needs((), is_query=True))) as empty:
        empty.add_public_views(with_comments=False)
        tables = (table for table in (*SMALL_TABLES, *LARGE_TABLES) if not empty.can_plan_without(table, query))
        return Needs(tuple(dict.fromkeys(("targets", *tables))), is_query=True)


class MergedStore:
    def __init__(self, needs: Needs) -> None:
        self._needs = needs
        self._scratch = Scratch()
        self._connection = connection = self._scratch.connection
        #: A private folder that is removed with the store.
        self.folder = self._scratch.folder
        for script in (*schema.migrations(), schema.sql("fleet_tables")):
            connection.execute(script)
        if needs.is_query:  # The public names are for the views that have a host.
            connection.execute("CREATE SCHEMA by_target; SET schema = 'by_target'")
        connection.execute(schema.sql("views"))

    def columns(self, table: str) -> list[str]:
        """The columns that a host's export has for a table."""
        return [name for name in self._connection.sql(f"FROM store.{table}").columns if name not in _PLACE_COLUMNS]

    def add_journal(self, table: str, parts: Sequence[tuple[Origin, Any]], period: Period, word: str) -> None:
        """Add a period's rows of one table from hosts' journals. Of changes, only those whose keys hold `word`."""
        import pyarrow

        with self._reporting_errors():
            batch = pyarrow.concat_tables([rows for _, rows in parts], promote_options="permissive").combine_chunks()
            hosts = [pyarrow.repeat(origin.host, rows.num_rows) for origin, rows in parts]
            histories = [pyarrow.repeat(origin.suffix, rows.num_rows) for origin, rows in parts]
            batch = batch.append_column("host", pyarrow.concat_arrays(hosts))
            batch = batch.append_column("history", pyarrow.concat_arrays(histories))
            self._connection.register("batch", batch)
            named = "SELECT * REPLACE (store.target_of(host, target, history) AS target), target AS name FROM batch"
            extra = "history" if table in LARGE_TABLES else "host, name, history"
            condition, parameters = self._condition(table, period, word)
            self._connection.execute(
                f"INSERT INTO store.{table} BY NAME SELECT * EXCLUDE ({extra}) FROM ({named}) WHERE {condition}",
                parameters,
            )
            if table == "targets":
                self._connection.execute(f"INSERT INTO store.places SELECT target, host, name, history FROM ({named})")
            self._connection.unregister("batch")

    def _condition(self, table: str, period: Period, word: str) -> tuple[str, list[object]]:
        in_period = f"{'happened_at' if table == 'audit' else 'taken_at'} BETWEEN ? AND ?"
        if table in LARGE_TABLES:
            return f"{in_period} AND contains(resource || suffix, ?) AND {self._needs.changes}", [*period, word]
        if table == "snapshots" and self._needs.is_timeline:
            return _EVENTFUL, []
        return ("true", []) if period == Period() else (in_period, [*period])

    def add_targets(self, layouts_by_host: Mapping[str, Mapping[str, str]]) -> None:
        """Add the targets of hosts' present histories, each with its layout."""
        import pyarrow

        listed = [(host, *target) for host, layouts in layouts_by_host.items() for target in layouts.items()]
        if listed:
            columns = list(map(list, zip(*listed, strict=True)))
            self._connection.register("batch", pyarrow.table(columns, names=["host", "name", "layout"]))
            self._connection.execute(
                "INSERT INTO store.targets SELECT store.target_of(host, name, ''), layout FROM batch; "
                "INSERT INTO store.places SELECT store.target_of(host, name, ''), host, name, '' FROM batch"
            )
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

    def name_writers(self, hosts: Collection[str]) -> None:
        """Give their writers to the changes of hosts that have exported them in format 2."""
        self._connection.execute(schema.sql("queries/name_writers"), {"hosts": list(hosts)})

    def add_present_fields(self, host: str, fields: Iterable[tuple[str, str, str, str]]) -> None:
        """Give the latest versions of a host's files their fields: each a target, a resource, a suffix and a value."""
        import pyarrow

        if columns := list(map(list, zip(*fields, strict=True))):
            self._connection.register("batch", pyarrow.table(columns, names=["name", "resource", "suffix", "value"]))
            self._connection.execute(schema.sql("queries/add_present_fields"), {"host": host})
            self._connection.unregister("batch")

    def drop(self, origin: Origin) -> None:
        """Remove an earlier history, or a whole host, that could be read only in part."""
        own = "SELECT target FROM store.places WHERE host = $1 AND $2 IN ('', history)"
        for table in (*SMALL_TABLES, *LARGE_TABLES):
            self._connection.execute(f"DELETE FROM store.{table} WHERE target IN ({own})", list(origin))

    def resolve_earlier_histories(self, retired_at: Mapping[str, int]) -> None:
        """Drop the rows that a host's histories share, and close the earlier ones' episodes, as the reader needs."""
        connection, needs = self._connection, self._needs
        if not earlier.any_earlier(connection):
            return
        if needs.is_timeline:
            earlier.drop_shared_events(connection)
            return
        earlier.end(connection, retired_at)
        if needs.is_query:
            earlier.prepare_for_queries(connection)
        elif needs != FOR_STATUS:  # The status at a time is read from one history, which must be whole.
            earlier.drop_shared(connection, but=["record_versions"])

    def add_blind_spots(self, spots: Sequence[tuple[str, str, str, int]]) -> None:
        """Mark whole targets as blind. Each spot is a host, its target, the reason, and the time when it began."""
        if spots:
            self._connection.execute(
                "CREATE TEMP TABLE spots AS SELECT *, store.target_of(host, name, '') AS target "
                "FROM (SELECT unnest($1) AS host, unnest($2) AS name, unnest($3) AS reason, unnest($4) AS since)",
                [list(column) for column in zip(*spots, strict=True)],
            )
            self._connection.execute(
                "INSERT INTO store.places SELECT target, host, name, '' FROM spots; "
                "INSERT INTO store.blindness (target, reason, since, taken_at, snapshot_id, side, scope) "
                "SELECT target, reason, since, since, 0, 'actual', '.' FROM spots; DROP TABLE spots"
            )

    def add_public_views(self, with_comments: bool = True) -> None:
        """For a user's own SQL: make each view of one host's history, with a `host` column before its own."""
        connection = self._connection
        listing = "SELECT view_name FROM duckdb_views() WHERE schema_name = ? AND NOT internal"
        connection.execute(f"SET schema = 'main'; {schema.sql('fleet_views')}")
        written_out = connection.execute(listing, ["main"]).fetchall()
        for (name,) in connection.execute(listing, ["by_target"]).fetchall():
            connection.execute(f"ALTER VIEW by_target.{name} RENAME TO {name}_by_target")
            if (name,) not in written_out:
                connection.execute(
                    f"CREATE VIEW {name} AS SELECT p.host, v.* REPLACE (p.name AS target) "
                    f"FROM by_target.{name}_by_target v JOIN store.places p USING (target)"
                )
        if with_comments:
            schema.comment_columns(connection, {"host": "The host's name in the fleet."})

    def read_in_place(self, paths: Sequence[str]) -> None:
        """Have the large tables hold the rows of these journal files too. Each lies in a folder named host=NAME."""
        files = "[" + ", ".join("'" + path.replace("'", "''") + "'" for path in paths) + "]"
        source = f"read_parquet({files}, hive_partitioning = true, hive_types = {{'host': VARCHAR}})"
        with self._reporting_errors():
            for table in LARGE_TABLES:
                columns = ", ".join(name for name in self.columns(table) if name != "target")
                self._connection.execute(
                    f"ALTER TABLE store.{table} RENAME TO loaded_{table}; "
                    f"CREATE VIEW store.{table} AS FROM store.loaded_{table} UNION ALL BY NAME "
                    f"SELECT store.target_of(host, f.target, '') AS target, host, f.target AS name, {columns} "
                    f"FROM {source} f WHERE part_of = '{table}'"
                )

    def can_plan_without(self, table: str, query: str) -> bool:
        """Whether a text holds only queries that do not read a table. None of them is run."""
        self._connection.execute(f"ALTER TABLE store.{table} RENAME TO set_aside")
        try:
            for statement in self._connection.extract_statements(query):
                if statement.type != duckdb.StatementType.SELECT:
                    return False
                self._connection.sql(statement.query)
        except duckdb.Error:
            return False
        finally:
            self._connection.execute(f"ALTER TABLE store.set_aside RENAME TO {table}")
        return True

    def history(self, traits: TraitsByName, statuses: Collection[HostStatus]) -> FleetHistory:
        self._connection.execute(
            "DELETE FROM store.targets WHERE layout NOT IN (SELECT unnest(?)) "
            "OR rowid NOT IN (SELECT min(rowid) FROM store.targets GROUP BY target)",
            [list(traits)],
        )
        self._connection.execute(
            "DELETE FROM store.places WHERE rowid NOT IN (SELECT min(rowid) FROM store.places GROUP BY target)"
        )
        history = FleetHistory(self._connection, traits, statuses)
        history.is_partial = self._needs.period != Period()
        return history

    def close(self) -> None:
        self._scratch.close()

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, duckdb.OutOfMemoryException):
            raise DriftlineError("there is not enough memory to read its export") from None
        except (duckdb.Error, TypeError, ValueError) as error:
            raise DriftlineError(f"its export does not have the expected columns: {cause(error)[:200]}") from None
