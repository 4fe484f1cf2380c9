"""What an expected act has changed. It opens and alters no episode for as long as that act runs."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from driftline.schemas.actors import Credit
from driftline.schemas.history import Change, Difference
from driftline.schemas.keys import Key, KeyPath


class Credits(Protocol):
    """Who made the changes of one observation."""

    def note_changes(self, changes: Mapping[KeyPath, Change]) -> None:
        """Hear of all that has changed in the actual state, whether or not it differs from the record."""

    def attribute(self, key: Key) -> Credit:
        """Attribute the change of a key to its act, and add the key to that act's change set."""

    def is_expected(self, key: Key) -> bool:
        """Whether a key was changed by an expected act that has not ended."""

    def is_awaited(self, change_set: int | None) -> bool:
        """Whether a change set's act is an expected one that has not ended."""


class Held(NamedTuple):
    """A key that a running act has changed."""

    #: How the key differed when it was last compared. None if it did not.
    difference: Difference | None
    #: Everyone whose edit that difference may hold, the latest last.
    writers: tuple[Credit, ...]
    #: Whether its episode is left as it was, or not yet opened, because the latest change was expected.
    is_waiting: bool

    def is_only_by(self, change_set: int | None) -> bool:
        return all(writer.change_set == change_set for writer in self.writers)

    def is_also_by(self, change_set: int | None) -> bool:
        return any(writer.change_set == change_set for writer in self.writers)


class Settlement(NamedTuple):
    """What has become of the edits of an expected act that has ended."""

    change_set: int | None
    #: The files whose record now holds all the act's edits, so that what still differs there is someone else's.
    adopted: Collection[KeyPath]
    #: The new path of each drifted file that the act has renamed, if the record has followed.
    renamed: Mapping[KeyPath, KeyPath]
    #: For each resource into which the act has moved or copied the drift of another: who had made that drift.
    carried: Mapping[KeyPath, tuple[Credit, ...]]
