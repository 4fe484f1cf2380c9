"""The figures of `driftline report`, in the shape of its JSON."""

from datetime import date, datetime

from msgspec import Struct


class Day(Struct, frozen=True):
    """The drift that was open at the end of a day."""

    day: date
    open_total: int
    open_in_scope: int


class ItemDays(Struct, frozen=True):
    """The sum of the open drift over the days of a period."""

    total: int
    in_scope: int


class EpisodeCounts(Struct, frozen=True):
    opened: int
    reverted: int
    adopted: int
    unmanaged: int
    open: int
    #: Open, and no apply will close it.
    open_out_of_scope: int


class Spread(Struct, frozen=True):
    """The distribution of some durations."""

    count: int
    mean_seconds: float | None
    median_seconds: float | None
    p95_seconds: float | None
    worst_seconds: float | None


class NamedSpread(Spread, frozen=True):
    of: str


class Reverts(Struct, frozen=True):
    """How many distinct items were reverted, and how many of those drifted again."""

    reverted: int
    came_back: int
    share: float | None


class WorstResource(Struct, frozen=True):
    target: str
    resource: str
    episodes: int
    open: int
    drift_seconds: float


class TargetCoverage(Struct, frozen=True):
    target: str
    snapshots: int
    files_read: int
    blind_seconds: float
    longest_gap_seconds: float


class Schedule(Struct, frozen=True):
    """What scanning at one interval would have cost."""

    every: str
    mean_delay_seconds: float | None
    worst_delay_seconds: float | None
    #: Episodes that were over before the next scan.
    missed: int
    files_read: int


class SharedDrift(Struct, frozen=True):
    """One key that differs on several targets."""

    key: str
    drifted: int
    of: int
    #: Whether so many targets differ that the record is probably what is wrong.
    record_suspect: bool
    targets: list[str]


class ActorDrift(Struct, frozen=True):
    """The episodes of one writer. All three names are None for those whose writer is unknown."""

    login: str | None
    user: str | None
    program: str | None
    episodes: int
    open: int


class ExpectedChanges(Struct, frozen=True):
    """How many items were changed, and how many of those by a deploy or a trusted program."""

    changed: int
    expected: int
    share: float | None


class Report(Struct, frozen=True, kw_only=True):
    since: datetime
    until: datetime
    targets: list[str]
    daily: list[Day]
    item_days: ItemDays
    episodes: EpisodeCounts
    detection_delay: Spread
    detection_delay_in_scope: Spread
    time_to_close: Spread
    reverts: Reverts
    worst_resources: list[WorstResource]
    coverage: list[TargetCoverage]
    schedules: list[Schedule]
    fleet: list[SharedDrift]
    by_actor: list[ActorDrift]
    expected: ExpectedChanges
