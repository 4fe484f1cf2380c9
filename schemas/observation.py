"""What the collector hands to the differ."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.values import Items

Resources = dict[KeyPath, Items]


class Verdict(NamedTuple):
    """What a source knows of a difference that the two values do not say."""

    #: Whether an apply closes it. None if the source cannot tell.
    in_scope: bool | None
    #: For what is undeclared: whether the provider made it. None leaves that to the defaults.
    by_provider: bool | None = None


#: Gives the verdict on one of a resource's attributes, if the source has one.
Verdicts = Callable[[KeyPath], Verdict | None]


class Reading(Struct):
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

    def add(self, other: "Reading") -> None:
        self.scopes += other.scopes
        for resource, items in other.resources.items():
            self.resources[resource] = self.resources[resource] | items if resource in self.resources else items
        self.blind |= other.blind
        self.marked |= other.marked
        self.skipped += other.skipped
        self.files_read += other.files_read


class Observation(Struct, frozen=True):
    #: When the reading began: all that it saw was so at this time or later.
    looked_at: int
    actual: Reading = field(default_factory=Reading)
    record: Reading = field(default_factory=Reading)


class Sides(NamedTuple):
    """The two sides as they stood before an observation."""

    record: Mapping[KeyPath, Items]
    actual: Mapping[KeyPath, Items]


class Document(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What may be kept of a text file, with its secrets sealed."""

    #: A keyed digest of the text without BOM and CR.
    digest: str
    #: None where the text cannot be redacted with confidence.
    text: str | None = None
    #: True if `text` is the whole truth, so that fields can be read from it at any time.
    verbatim: bool = False
    format: str | None = None
    #: In the order of the file. None if the file has no known format or does not parse.
    fields: tuple[tuple[KeyPath, str], ...] | None = None
    #: The fields in the order that has a meaning in this format; a repeated one is listed each time.
    order: tuple[KeyPath, ...] = ()
    error: str | None = None
