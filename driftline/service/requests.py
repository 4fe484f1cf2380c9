"""The requests that change or refresh a state directory, and their reply."""

from typing import TypeAlias

from msgspec import Struct

from driftline.schemas.plans import ActionOptions, Outcome
from driftline.schemas.results import TargetResult
from driftline.statedir.targets import Definitions


class Scan(Struct, frozen=True, tag=True):
    definitions: Definitions
    actor: str
    applied: bool = False
    full: bool = False


class Baseline(Struct, frozen=True, tag=True):
    definitions: Definitions
    actor: str
    #: A document to take instead of reading the target's source.
    data: bytes | None = None


class Ingest(Struct, frozen=True, tag=True):
    definitions: Definitions
    data: bytes


class Act(Struct, frozen=True, tag=True):
    definitions: Definitions
    options: ActionOptions


class Apply(Act, frozen=True):
    undo: bool = False
    #: The tokens of the steps that a person agreed to. None agrees to all.
    approved: frozenset[str] | None = None


class Adopt(Act, frozen=True):
    as_default: bool = False


class Ack(Act, frozen=True):
    #: None clears.
    duration: str | None = None


class Deploy(Struct, frozen=True, tag=True):
    """A deploy is about to start, or has ended."""

    definitions: Definitions
    actor: str
    reason: str
    #: The process that runs the command.
    pid: int
    #: None before the command runs.
    succeeded: bool | None = None


class Deployed(Struct, frozen=True):
    """What a deploy came to in one target."""

    name: str
    change_set: int | None
    #: How many of its changes are findings now.
    open: int
    #: Why its changes cannot be told from those of others.
    unattributed: str | None
    #: How many other findings arose meanwhile, and may be its own.
    unexplained: int = 0


class Status(Struct, frozen=True, tag=True):
    """The targets that are held in memory."""


class Publish(Struct, frozen=True, tag=True):
    """Bring history.duckdb up to date."""


Message: TypeAlias = Scan | Baseline | Ingest | Apply | Adopt | Ack | Deploy | Status | Publish


class Reply(Struct, frozen=True, omit_defaults=True):
    targets: tuple[TargetResult, ...] = ()
    outcomes: tuple[Outcome, ...] = ()
    deployed: tuple[Deployed, ...] = ()
    error: str | None = None
