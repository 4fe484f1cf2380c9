"""Prune a host's exported journal by the rules by which the host prunes its own history."""

from collections.abc import Mapping
from typing import Any

from driftline.schemas.fleet import Cursor
from driftline.store import exchange, schema
from driftline.store.needs import LARGE_TABLES, SMALL_TABLES
from driftline.store.reader import History
from driftline.store.scratch import Scratch

_TABLES = (*SMALL_TABLES, *LARGE_TABLES)


class PrunedJournal:
    """Takes the files of one journal, and gives back what is left of each."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self._connection = connection = self._scratch.connection
        for script in schema.migrations():
            connection.execute(script)
        for table in _TABLES:
            connection.execute(f"ALTER TABLE store.{table} ADD COLUMN file INTEGER")
        connection.execute(schema.sql("views"))
        #: The rows as a history, from which the tables for query engines can be made again.
        self.history = History(connection, {}, (), lambda target: None)

    def add(self, file: int, tables: Mapping[str, Any]) -> None:
        for table, rows in tables.items():
            self._connection.register("batch", rows)
            self._connection.execute(f"INSERT INTO store.{table} BY NAME SELECT *, ? AS file FROM batch", [file])
            self._connection.unregister("batch")

    def prune(self, horizon: int) -> Cursor:
        """Returns the point after which nothing was pruned."""
        self._connection.execute("INSERT INTO store.prunings VALUES (?)", [horizon])
        self._connection.execute(schema.sql("prune"))
        return exchange.intact_after(self.history)

    def rows_of(self, file: int) -> dict[str, Any]:
        query = "SELECT * EXCLUDE (file) FROM store.{} WHERE file = ?"
        return {table: self._connection.sql(query.format(table), params=[file]).to_arrow_table() for table in _TABLES}

    def close(self) -> None:
        self._scratch.close()
