"""What a host exports of its present state, and what is found by comparing hosts."""

from typing import NamedTuple

from msgspec import Struct

from driftline.schemas.keys import Style
from driftline.schemas.quiet_looks import LatestLooks
from driftline.schemas.results import TargetResult

#: Rises when a reader must understand something new. Format 1 has only the three tables, and format 2 no fields.
EXPORT_FORMAT = 3

#: By target and resource, a JSON object of values by what follows the resource in a key. A sealed or ignored
#: value is null.
Fields = dict[str, dict[str, str]]

#: How the cause begins if a host cannot tell a value because it is blind.
BLIND = "blind: "


def store_id_of(history_id: str) -> str:
    """A history's id is that of its database. One that has forked adds `_` and a part of its own."""
    return history_id.partition("_")[0]


class Cursor(NamedTuple):
    """How far a history has got."""

    snapshot: int = 0
    event: int = 0


class ExportedTarget(Struct, frozen=True):
    result: TargetResult
    #: None if it has never been scanned.
    layout: str | None
    style: Style
    stale_after: str | None = None
    watching: bool | None = None
    #: For a target with no `stale_after` that no daemon looks at: when it was last seen, and for how many seconds
    #: that holds good.
    seen_at: int | None = None
    unseen_after: float | None = None
    #: The folder of a target that is a tree.
    root: str | None = None


class HostStatus(Struct, frozen=True, kw_only=True):
    """A host's status and its heartbeat. This is a stored format."""

    format: int = EXPORT_FORMAT
    host: str
    labels: dict[str, str] = {}
    #: By the host's own clock.
    written_at: int
    #: The seconds after which, with no newer status, the host is silent.
    silent_after: float
    #: The latest times at which it fell silent, each with the time at which it was heard again.
    silences: tuple[tuple[int, int], ...] = ()
    state_dir: str | None = None
    #: The history that its journal is of, and the number of the journal's files.
    store_id: str | None = None
    journal_files: int = 0
    #: No row of the journal is later than the first time, and none outside its last file is later than the second.
    journal_until: int | None = None
    full_files_until: int | None = None
    #: The layout of each target that the journal has.
    layouts: dict[str, str] = {}
    latest_looks: tuple[LatestLooks, ...] = ()
    #: Whether a part of that history was pruned before the journal began, so that only the three tables may hold it.
    was_pruned: bool = False
    #: Whether the three tables hold an earlier history of the host that has no journal.
    has_older_tables: bool = False
    warnings: tuple[str, ...] = ()
    targets: tuple[ExportedTarget, ...]


class Outlier(Struct, frozen=True, kw_only=True):
    """A value that a few hosts have, where most of their peers agree on another. None means absent."""

    target: str
    key: str
    value: str | None
    hosts: list[str]
    usual: str | None
    #: How many hosts have the usual value, and how many were compared.
    agreeing: int
    of: int
    labels: dict[str, str]


class Outliers(Struct, frozen=True):
    outliers: list[Outlier]
    #: The hosts that could not be compared, each with the cause.
    blind: dict[str, str]
    notes: list[str]


class HostsWithValue(Struct, frozen=True):
    value: str
    hosts: list[str]


class KeyValues(Struct, frozen=True):
    """The values of one key across a fleet, in the shape of `values`' JSON."""

    target: str
    key: str
    #: The most common first.
    values: list[HostsWithValue]
    #: The hosts that lack the key.
    absent: list[str]
    #: The hosts that cannot tell, each with the cause.
    unknown: dict[str, str]
