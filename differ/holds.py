"""Differences that an expected act has made. They open no episode for as long as that act runs."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from driftline.schemas.actors import Credit
from driftline.schemas.history import Difference, Episode
from driftline.schemas.keys import CONTENT, METADATA, TYPE, Key, KeyPath

_WHOLE = ((), TYPE, CONTENT)


class Credits(Protocol):
    """Who made the changes of one observation."""

    def credit(self, key: Key) -> Credit:
        """Put the change of a key down to its act, and add the key to that act's change set."""

    def is_awaited(self, change_set: int | None) -> bool:
        """Whether a change set's act is an expected one that has not ended."""


class Held(NamedTuple):
    difference: Difference
    credit: Credit


def sums_up_edits(attribute: KeyPath) -> bool:
    """Whether a difference holds all the edits that a resource has had, and not just the last value of one field."""
    return attribute in _WHOLE


def mixes_with_drift(attribute: KeyPath, difference: Difference, known: Iterable[Episode]) -> bool:
    """Whether a new difference may hold an earlier edit, which nobody must adopt along with an expected one."""
    if attribute in METADATA or (attribute == () and difference.actual is None):
        return False
    return any(
        sums_up_edits(attribute) or sums_up_edits(episode.key.attribute)
        for episode in known
        if episode.is_drift and episode.difference.severity != "info" and episode.key.attribute not in METADATA
        if episode.key.attribute or episode.difference.actual is not None  # Nothing is left of a deleted file.
    )
