"""Who made a change, and the change set that it is part of."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from driftline.schemas.keys import Key
from driftline.schemas.wording import counted

#: The name of a host in a fleet. Outside a fleet it is unset, and is left out of JSON.
HostName = str | UnsetType

#: The `program` of the changes that Driftline makes itself. Any other program has a full path.
DRIFTLINE = "driftline"

_SUDO_LIKE = ("sudo", "su", "doas", "pkexec")
_MAX_OTHERS = 4


class Actor(Struct, frozen=True, kw_only=True):
    """The user and the program behind a change. Whatever is not known is None."""

    #: The user who logged in, which survives sudo.
    login: str | None = None
    user: str | None = None
    program: str | None = None
    #: The names of the program's parent processes, nearest first.
    via: tuple[str, ...] = ()
    #: The systemd unit in which the program ran.
    unit: str | None = None
    #: The field manager, in Kubernetes.
    manager: str | None = None
    #: If the item holds the edits of others too: those writers, the latest first. Otherwise it is left out of JSON.
    also: "tuple[Actor, ...] | UnsetType" = UNSET

    @property
    def program_name(self) -> str | None:
        return self.program and self.program.rpartition("/")[2]

    @property
    def name(self) -> str | None:
        """The user or, in Kubernetes, the field manager."""
        return self.login or self.user or self.manager

    @property
    def who(self) -> str:
        return self.name or "an unknown user"

    def in_words(self) -> str:
        """Such as `by alice (sudo, sed)`, or `by alice (sed) and bob (vi)`."""
        return "by " + " and ".join(each.description for each in self.writers)

    @property
    def writers(self) -> list["Actor"]:
        return [replace(self, also=UNSET), *(self.also or ())]

    @property
    def description(self) -> str:
        """Such as `alice (sudo, sed)`."""
        if self.program == DRIFTLINE:  # Its login may have brackets of its own: `alice (as root)`.
            return f"{self.who} using driftline"
        sudo = next((name for name in self.via if name in _SUDO_LIKE), None)
        means = ", ".join(filter(None, (sudo, self.program_name, None if self.login else self.unit)))
        return f"{self.who} ({means})" if means else self.who

    def shared_with(self, other: "Actor") -> "Actor":
        """An actor with only the fields on which this one and another agree."""
        same = {name: value for name, value in asdict(self).items() if getattr(other, name) == value}
        return Actor(**same)


def combine_actors(actors: Iterable[Actor | None]) -> Actor | None:
    """The last of these actors, with the others in its `also`. None if none of them is known."""
    named = [each for actor in reversed(list(actors)) for each in (actor or Actor()).writers]
    by_name = {each.description: each for each in reversed(named)}
    latest, *others = [by_name[name] for name in dict.fromkeys(each.description for each in named)] or [Actor()]
    if others:
        return replace(latest, also=tuple(others[:_MAX_OTHERS]))
    return None if latest == Actor() else latest


def act_in_words(actor: Actor | None, count: int, target: str) -> str:
    """Such as `apt-get by alice changed 187 items in etc`, or `kubectl-set changed 1 item in prod`."""
    items = counted(count, "item")
    subject = " by ".join(filter(None, (actor.program_name, actor.name))) if actor else ""
    return f"{subject} changed {items} in {target}" if subject else f"{items} changed in {target}"


class Writer(NamedTuple):
    """Who changed one key, and in which change set."""

    change_set: int | None = None
    changed_by: Actor | None = None


class ChangeSetPart(Struct, frozen=True):
    """What one snapshot adds to a change set."""

    id: int
    started_at: int
    changed_by: Actor | None
    reason: str | None
    #: True once the deploy or the trusted program that made it has succeeded.
    expected: bool
    keys: list[Key]


class ChangeSet(Struct, frozen=True):
    """All that one command, or one burst of writes, changed in one target, in the shape of `activity`'s JSON."""

    id: int
    target: str
    started_at: datetime
    changed_by: Actor | None
    reason: str | None
    expected: bool
    keys: list[str]
    #: How many of the keys still differ.
    open: int
    #: Whether it is that of a deploy that did not succeed.
    failed: bool
    host: HostName = UNSET


class ValueChange(Struct, frozen=True):
    """One change of a change set. For a text, the values are the lines that were removed and those that were added."""

    key: str
    before: str | None
    after: str | None
    diff: str | None


class FileDiff(Struct, frozen=True):
    path: str
    diff: str


class ChangeSetSummary(ChangeSet, frozen=True, kw_only=True):
    #: What became of its findings, or `expected`, or `revert` if it only ended findings, or else `no drift`.
    outcome: str
    #: The first of its changes, and how many there are.
    changes: list[ValueChange]
    change_count: int
    #: The line diffs of its files. They are left out of a list of change sets.
    diffs: list[FileDiff] | UnsetType = UNSET


class Decision(Struct, frozen=True):
    """What someone decided about some keys, by running a command."""

    target: str
    time: datetime
    #: `ack`, `ack.cleared`, `adopt`, `apply`, `undo`, `restore` or `baseline`.
    decision: str
    by: str | None
    reason: str | None
    keys: list[str]
    #: The change set of what it wrote.
    change_set: int | None
    host: HostName = UNSET
