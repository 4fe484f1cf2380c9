"""Read a published copy of the history. Nothing here can touch the writer's file."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import duckdb
from msgspec import UNSET

from driftline.schemas.actors import HostName
from driftline.schemas.errors import DriftlineError, StoreError, nearest
from driftline.schemas.quiet_looks import LatestLooks
from driftline.schemas.times import FOREVER, Period, iso, parse_time
from driftline.schemas.traits import TraitsByName
from driftline.statedir.latest_looks import load_latest_looks
from driftline.statedir.names import StateDir
from driftline.statedir.targets import load_known
from driftline.store import recall, schema
from driftline.store.database import cause
from driftline.store.recall import Recall
from driftline.store.schema import Connection
from driftline.system.root_paths import below_root


class Outdated(StoreError):
    """The copy was published by an earlier release."""


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


class History:
    """One host's history. `FleetHistory` is that of many."""

    is_fleet = False

    def __init__(
        self,
        connection: Connection,
        traits: TraitsByName,
        latest_looks: Collection[LatestLooks],
        root_of: Callable[[str], str | None],
    ) -> None:
        self.connection = connection
        #: The hosts of a fleet whose history could not be read, each with the cause.
        self.unread: dict[str, str] = {}
        #: The number of open findings for each target and change set. Set only if no episodes were loaded.
        self.open_counts: Counter[tuple[str, int | None]] | None = None
        #: Whether only the rows of some period were loaded, so that a key which is not here may exist all the same.
        self.is_partial = False
        #: For the targets of a fleet: the periods in which their hosts were silent.
        self.silences: dict[str, list[Period]] = {}
        #: The hosts of a fleet that export in an earlier format, which has no history of the fields of files.
        self.outdated: Collection[str] = ()
        self.layouts = recall.layouts(connection, traits)
        self._latest_looks = {latest.target: latest for latest in latest_looks}
        #: Gives the folder of a target, if it is known to be a tree.
        self.root_of = root_of
        recall.use_latest_looks(connection, latest_looks)

    def place(self, name: str) -> tuple[HostName, str]:
        """The host of a target of this history, and its name on that host."""
        return UNSET, name

    def pattern_in(self, target: str, text: str) -> str | None:
        """A user's key, pattern or absolute path as a pattern of one target. None if it lies outside that."""
        root = self.root_of(target) if text.startswith("/") else None
        return below_root(text, self.layouts[target], root, is_local=not self.is_fleet)

    def lacks_fields(self) -> bool:
        """Whether the fields of some versions of files have yet to be read."""
        return bool(self.query("FROM store.waiting_versions LIMIT 1").rows)

    def latest_looks(self) -> dict[str, LatestLooks]:
        """The quiet looks since each target's last snapshot in this history."""
        last = self.query("SELECT target, max(snapshot_id) FROM store.snapshots GROUP BY target").rows
        found = ((self._latest_looks.get(target), number) for target, number in last)
        return {latest.target: latest for latest, number in found if latest and latest.snapshot_id == number}

    def names_of(self, targets: Collection[str]) -> list[str]:
        """The names that some targets have in this history. In a fleet, there is one for each host."""
        return [name for name in self.layouts if self.place(name)[1] in targets]

    def of(self, target: str) -> Recall:
        if target not in self.layouts:
            raise DriftlineError(f"the history has no target {target!r}{nearest(target, self.layouts)}")
        latest = self.latest_looks().get(target) if target in self._latest_looks and not self.is_fleet else None
        return Recall(self.connection, target, self.layouts[target], latest.quiet if latest else None)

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

    def has_ended(self, name: str) -> bool:
        """Whether a target is of a retired host, or of a history that its host has replaced."""
        return False

    def horizons(self, targets: Collection[str]) -> dict[str, int]:
        """For each target, the time before which `keep` has pruned it, or 0."""
        return dict.fromkeys(targets, self.query("SELECT max(horizon) FROM store.prunings").rows[0][0] or 0)

    def start(self, targets: list[str]) -> int:
        """The earliest time about which the history can answer, for at least one of some targets."""
        horizons = self.horizons(targets)
        if self.is_partial:
            return min(horizons.values(), default=0)
        firsts = self.query("SELECT target, min(taken_at) FROM store.snapshots GROUP BY target").rows
        if not (starts := [max(first, horizons[target]) for target, first in firsts if target in horizons]):
            raise DriftlineError("the history is empty: run `driftline scan` or `driftline watch` first")
        return int(min(starts))

    def in_force_at(self, targets: list[str], time: int) -> list[str]:
        """Of the histories that a host has of a target, the one that had last looked at a time, or else its first."""
        query = "SELECT target, max(taken_at) FILTER (taken_at <= $time), min(taken_at) FROM store.snapshots GROUP BY 1"
        ranks = {target: (last or 0, -first) for target, last, first in self.query(query, {"time": time}).rows}
        by_place = {self.place(name): name for name in sorted(targets, key=lambda name: ranks.get(name, (-1, 0)))}
        return [name for name in targets if by_place[self.place(name)] == name]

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
        self.require_one_host(f"each host has a snapshot {text} of its own: give a time, or pick one with --host")
        query = (
            "SELECT max(taken_at) FILTER (snapshot_id::VARCHAR = $id), min(snapshot_id), max(snapshot_id) "
            "FROM store.snapshots"
        )
        time, first, last = self.query(query, {"id": text.lstrip("0")}).rows[0]
        if time is None:
            raise DriftlineError(f"there is no snapshot {text}: the history holds {first} to {last}")
        return int(time)

    def require_one_host(self, message: str) -> None:
        if len({self.place(name)[0] for name in self.layouts}) > 1:
            raise DriftlineError(message)

    def period(self, since: str | None, until: str | None, now: int) -> Period:
        period = Period(self.moment(since, now) if since else 0, self.moment(until, now) if until else FOREVER)
        if period.since > period.until:
            raise DriftlineError(f"the period ends at {iso(period.until)}, before it starts at {iso(period.since)}")
        return period

    def known_moment(self, text: str, now: int, targets: list[str]) -> int:
        """Like `moment`, but refuses a time before the history starts."""
        start = self.start(targets)
        if (time := self.moment(text, now)) < start:
            cause = "which has been pruned" if start in self.horizons(targets).values() else "before the first snapshot"
            raise DriftlineError(f"{text!r} is {iso(time)}, {cause}: the history starts at {iso(start)}")
        return time


@contextmanager
def open_history(state: StateDir, traits: TraitsByName) -> Iterator[History]:
    def root_of(name: str) -> str | None:
        target = load_known(state).targets.get(name)
        return target.actual if target else None

    path = state.history
    try:
        connection = schema.connect(path, read_only=True)
        with connection:
            if not schema.is_current(connection, path):
                raise Outdated(f"{path} was published by an earlier release")
            yield History(connection, traits, load_latest_looks(state).values(), root_of)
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
