"""Read a published copy of the history. Nothing here can touch the writer's file."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import duckdb
from msgspec import UNSET

from driftline.schemas.actors import HostName
from driftline.schemas.errors import DriftlineError, StoreError, nearest
from driftline.schemas.fleet import EARLIER_SUFFIX
from driftline.schemas.times import iso, parse_time
from driftline.schemas.traits import TraitsByName
from driftline.store import recall, schema
from driftline.store.database import cause
from driftline.store.recall import Recall
from driftline.store.schema import Connection


class Outdated(StoreError):
    """The copy was published by an earlier release."""


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


class History:
    def __init__(self, connection: Connection, traits: TraitsByName, is_fleet: bool = False) -> None:
        self.connection = connection
        self.is_fleet = is_fleet
        #: The hosts of a fleet whose history could not be read, each with the cause.
        self.unread: dict[str, str] = {}
        #: The number of open findings for each target and change set. Set only if no episodes were loaded.
        self.open_counts: Counter[tuple[str, int | None]] | None = None
        self.layouts = recall.layouts(connection, traits)

    def place(self, name: str) -> tuple[HostName, str]:
        """Split a target's name in this history into its host and its name on that host."""
        host, _, target = name.rpartition("/")
        return (host, EARLIER_SUFFIX.sub("", target)) if self.is_fleet else (UNSET, name)

    def names_of(self, targets: Collection[str]) -> list[str]:
        """The names that some targets have in this history. In a fleet, there is one for each host."""
        return [name for name in self.layouts if self.place(name)[1] in targets]

    def of(self, target: str) -> Recall:
        if target not in self.layouts:
            raise DriftlineError(f"the history has no target {target!r}{nearest(target, self.layouts)}")
        return Recall(self.connection, target, self.layouts[target])

    def query(self, text: str, parameters: Mapping[str, Any] | None = None) -> Table:
        try:
            result = self.connection.execute(text, parameters)
            if result is None or result.description is None:
                raise DriftlineError("the query is empty")
            return Table(_distinct([column[0] for column in result.description]), result.fetchall())
        except duckdb.Error as error:
            if "read-only" in str(error):
                raise DriftlineError("the history is read-only: `sql` can only run queries") from None
            raise DriftlineError(str(error)) from None

    def named(self, name: str, **parameters: Any) -> Table:
        """Run one of the package's own queries."""
        text = schema.sql(f"queries/{name}")
        return self.query(text, {key: value for key, value in parameters.items() if re.search(rf"\${key}\b", text)})

    def start(self, targets: list[str]) -> int:
        """The earliest time about which the history can answer."""
        first, horizon = self.query(
            "SELECT min(taken_at), (SELECT max(horizon) FROM store.prunings) "
            "FROM store.snapshots WHERE target IN (SELECT unnest($targets::VARCHAR[]))",
            {"targets": targets},
        ).rows[0]
        if first is None:
            raise DriftlineError("the history is empty: run `driftline scan` or `driftline watch` first")
        return int(max(first, horizon or first))

    def watched_at(self, targets: list[str], time: int) -> list[str]:
        """Those of `targets` that had been scanned by a time, and had not been retired."""
        query = (
            "SELECT target FROM store.snapshots WHERE taken_at <= $time "
            "GROUP BY 1 HAVING arg_max(trigger, taken_at) <> 'retire'"
        )
        if self.is_fleet:
            query += " EXCEPT FROM store.out_of_force($time)"
        watched = {target for (target,) in self.query(query, {"time": time}).rows}
        return [target for target in targets if target in watched]

    def moment(self, text: str, now: int) -> int:
        """Parse a time, or look up the time of a snapshot's number."""
        if not (text.isascii() and text.isdigit()):
            return parse_time(text, now)
        if len({self.place(name)[0] for name in self.layouts}) > 1:
            raise DriftlineError(f"each host has a snapshot {text} of its own: give a time, or pick one with --host")
        query = (
            "SELECT max(taken_at) FILTER (snapshot_id::VARCHAR = $id), min(snapshot_id), max(snapshot_id) "
            "FROM store.snapshots"
        )
        time, first, last = self.query(query, {"id": text.lstrip("0")}).rows[0]
        if time is None:
            raise DriftlineError(f"there is no snapshot {text}: the history holds {first} to {last}")
        return int(time)

    def known_moment(self, text: str, now: int, targets: list[str]) -> int:
        """Like `moment`, but refuses a time before the history starts."""
        start = self.start(targets)
        if (time := self.moment(text, now)) < start:
            raise DriftlineError(
                f"{text!r} is {iso(time)}, before the first snapshot: the history starts at {iso(start)}"
            )
        return time


@contextmanager
def open_history(path: str, traits: TraitsByName) -> Iterator[History]:
    try:
        connection = schema.connect(path, read_only=True)
        with connection:
            if not schema.is_current(connection, path):
                raise Outdated(f"{path} was published by an earlier release")
            yield History(connection, traits)
    except duckdb.OutOfMemoryException:
        raise StoreError(f"there is not enough memory to read {path}") from None
    except duckdb.Error as error:
        raise StoreError(
            f"cannot read {path}: {cause(error)}. It is only a copy: remove it, and it is made again"
        ) from None


def _distinct(names: list[str]) -> list[str]:
    """Column names made unique: a join may give two columns one name, and a row object cannot hold both."""
    distinct: list[str] = []
    for name in names:
        candidate, number = name, 0
        while candidate in distinct:
            number += 1
            candidate = f"{name}_{number}"
        distinct.append(candidate)
    return distinct
