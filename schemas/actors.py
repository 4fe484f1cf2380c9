"""Who made a change, and the change set that it is part of."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from driftline.schemas.keys import Key

#: The host of something in a fleet. On a single host it is unset, and is left out of JSON.
HostName = str | UnsetType

_ELEVATORS = ("sudo", "su", "doas", "pkexec")
_MOST_OTHERS = 4


class Actor(Struct, frozen=True, kw_only=True):
    """What is not known is None."""

    #: The user who logged in, which survives sudo.
    login: str | None = None
    user: str | None = None
    program: str | None = None
    #: The names of the ancestors, nearest first.
    via: tuple[str, ...] = ()
    unit: str | None = None
    #: The field manager, in Kubernetes.
    manager: str | None = None
    #: If the item holds the edits of others too: those writers, the latest first. Otherwise it is left out of JSON.
    also: "tuple[Actor, ...] | UnsetType" = UNSET

    @property
    def program_name(self) -> str | None:
        return self.program and self.program.rpartition("/")[2]

    @property
    def who(self) -> str:
        return self.login or self.user or self.manager or "an unknown user"

    def in_words(self) -> str:
        """Such as `by alice (sudo, sed)`, or `by alice (sed) and bob (vi)`."""
        return "by " + " and ".join(each.name_and_means for each in self.writers)

    @property
    def writers(self) -> list["Actor"]:
        return [replace(self, also=UNSET), *(self.also or ())]

    @property
    def name_and_means(self) -> str:
        elevator = next((name for name in self.via if name in _ELEVATORS), None)
        means = ", ".join(filter(None, (elevator, self.program_name, None if self.login else self.unit)))
        return f"{self.who} ({means})" if means else self.who

    def shared_with(self, other: "Actor") -> "Actor":
        """What is true of both of two actors."""
        same = {name: value for name, value in asdict(self).items() if getattr(other, name) == value}
        return Actor(**same)


def combine_actors(actors: Iterable[Actor | None]) -> Actor | None:
    """The last of some writers, naming the others beside it. None if not one is known."""
    named = [each for actor in reversed(list(actors)) for each in (actor or Actor()).writers]
    by_name = {each.name_and_means: each for each in reversed(named)}
    latest, *others = [by_name[name] for name in dict.fromkeys(each.name_and_means for each in named)] or [Actor()]
    if others:
        return replace(latest, also=tuple(others[:_MOST_OTHERS]))
    return None if latest == Actor() else latest


def act_in_words(actor: Actor | None, count: int, target: str) -> str:
    """Such as `apt-get by alice changed 187 items in etc`."""
    items = f"{count:,} item{'s' * (count != 1)}"
    if actor is None:
        return f"{items} changed in {target}"
    return f"{actor.program_name or 'an unknown program'} by {actor.who} changed {items} in {target}"


class Writer(NamedTuple):
    """To whom the change of one key is put down."""

    change_set: int | None = None
    changed_by: Actor | None = None


class ChangeSetPart(Struct, frozen=True):
    """What one snapshot adds to a change set."""

    id: int
    started_at: int
    changed_by: Actor | None
    reason: str | None
    #: True once it has ended well, as the work of a deploy or of a trusted program.
    expected: bool
    keys: list[Key]


class ChangeSet(Struct, frozen=True):
    """All that one act changed in one target, in the shape of `activity`'s JSON."""

    id: int
    target: str
    started_at: datetime
    changed_by: Actor | None
    reason: str | None
    expected: bool
    keys: list[str]
    #: How many of the keys still differ.
    open: int
    host: HostName = UNSET
