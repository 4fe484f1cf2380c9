"""What the collector hands to the differ."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from driftline.schemas.defaults import Defaults
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.values import Items

Resources = dict[KeyPath, Items]


class Verdict(NamedTuple):
    """What a source knows of a difference that the two values do not say."""

    #: Whether an apply closes it. None if the source cannot tell.
    in_scope: bool | None
    #: For what is undeclared: whether the provider made it. None leaves that to the defaults.
    by_provider: bool | None = None
    #: For what is declared: something else is meant to set or remove it, as an autoscaler does the replicas.
    is_managed_elsewhere: bool = False
    #: Whether it comes from an edit of the record. None leaves that to the history.
    is_pending: bool | None = None


#: Gives the verdict on one of a resource's attributes, if the source has one.
Verdicts = Callable[[KeyPath], Verdict | None]


class Reading(Struct, frozen=True):
    """Everything seen on one side within some scopes. What a scope lacks is gone, unless it is blind."""

    scopes: list[KeyPath] = field(default_factory=list)
    resources: Resources = field(default_factory=dict)
    #: The reason, for each place that could not be read.
    blind: dict[KeyPath, str] = field(default_factory=dict)
    #: What the source says is sensitive. A key without an attribute marks the whole resource.
    marked: set[Key] = field(default_factory=set)
    #: Places left unread because they are ignored.
    skipped: list[KeyPath] = field(default_factory=list)
    files_read: int = 0
    verdicts: dict[KeyPath, Verdicts] = field(default_factory=dict)
    #: Resources that were read although they lie in a blind spot.
    audited: set[KeyPath] = field(default_factory=set)
    #: The new name of each resource that has been given another.
    moved: dict[KeyPath, KeyPath] = field(default_factory=dict)


class SourceInfo(NamedTuple):
    """What a document says of itself. These are fields of a snapshot."""

    source_time: int | None = None
    heard_at: int | None = None
    notes: str | None = None
    not_audited: str | None = None


class Observation(Struct, frozen=True):
    """All that one look at a target gave. It holds no secret."""

    #: When the reading began: all that it saw was so at this time or later.
    looked_at: int
    actual: Reading = field(default_factory=Reading)
    #: Empty if the record has not changed, or cannot be read.
    record: Reading = field(default_factory=Reading)
    #: The defaults in force. None until their file has been read once: without it, defaults would pass for drift.
    defaults: Defaults | None = None
    info: SourceInfo = SourceInfo()
    #: Why the record or the defaults cannot be used as they are now.
    error: str | None = None
    #: What is doubtful about an input, such as why it changed nothing.
    warning: str | None = None


class Sides(NamedTuple):
    """The two sides as they stood before an observation."""

    record: Mapping[KeyPath, Items]
    actual: Mapping[KeyPath, Items]
