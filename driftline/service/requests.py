"""The requests that change or refresh a state directory, and their reply."""

from typing import TypeAlias

from msgspec import Struct

from driftline.schemas.plans import ActionOptions, Outcome
from driftline.schemas.results import TargetResult
from driftline.statedir.targets import Definitions


class Define(Struct, frozen=True, tag=True):
    """The targets as a command has them. Every other request only names targets."""

    definitions: Definitions


class Scan(Struct, frozen=True, tag=True):
    targets: tuple[str, ...]
    actor: str
    applied: bool = False
    full: bool = False


class Baseline(Struct, frozen=True, tag=True):
    targets: tuple[str, ...]
    actor: str
    #: A document to take instead of reading the target's source.
    data: bytes | None = None


class Ingest(Struct, frozen=True, tag=True):
    targets: tuple[str, ...]
    data: bytes


class Act(Struct, frozen=True, tag=True):
    targets: tuple[str, ...]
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

    targets: tuple[str, ...]
    actor: str
    reason: str
    #: None before the command runs.
    succeeded: bool | None = None


class Deployed(Struct, frozen=True):
    """What a deploy came to in one target."""

    name: str
    change_set: int | None = None
    #: How many of its changes are findings now.
    open: int = 0
    #: Why its changes cannot be told from those of others.
    unattributed: str | None = None
    #: How many other findings arose meanwhile, and may be its own.
    unexplained: int = 0
    #: The keys of the findings that hold both one of its edits and someone else's.
    mixed: tuple[str, ...] = ()
    #: The change sets of earlier runs with the same reason that still have findings.
    earlier_runs: tuple[int, ...] = ()
    #: How many findings the target has in all, and whether a part of it cannot be read.
    findings: int = 0
    is_blind: bool = False
    #: Why the target could not be told of the deploy.
    error: str | None = None


class Status(Struct, frozen=True, tag=True):
    """The targets that are held in memory."""


class Publish(Struct, frozen=True, tag=True):
    """Bring history.duckdb up to date."""


Message: TypeAlias = Define | Scan | Baseline | Ingest | Apply | Adopt | Ack | Deploy | Status | Publish


class Reply(Struct, frozen=True, omit_defaults=True):
    targets: tuple[TargetResult, ...] = ()
    outcomes: tuple[Outcome, ...] = ()
    deployed: tuple[Deployed, ...] = ()
    #: In reply to `Define`: the targets that the daemon defines otherwise, and goes on watching as they are.
    differing: tuple[str, ...] = ()
    error: str | None = None
