"""What is remembered of reverted drift, so that it is recognised when it comes back."""

import struct
from typing import NamedTuple

from driftline.schemas.keys import Key

_PACKED = struct.Struct("qqqI?")


class Revert(NamedTuple):
    episode_id: int
    closed_at: int
    #: `hash()` of the token of the value that was reverted.
    value_hash: int
    #: How many times in a row the drift had already come back.
    returns: int
    #: The daemon itself reverted it.
    corrected: bool


class Reverts:
    """The last revert of each key.

    Even a short-lived file leaves one for a week, so they are packed and stored by their key's hash.
    Those hashes are valid in one process only, so after a restart the reverts are loaded from the history.
    """

    def __init__(self) -> None:
        self._packed: dict[int, bytes] = {}

    def add(self, key: Key, revert: Revert) -> None:
        self._packed[hash(key)] = _PACKED.pack(*revert)

    def pop(self, key: Key) -> Revert | None:
        packed = self._packed.pop(hash(key), None)
        return None if packed is None else _unpack(packed)

    def drop_older(self, than: int) -> None:
        self._packed = {key: packed for key, packed in self._packed.items() if _unpack(packed).closed_at >= than}


def _unpack(packed: bytes) -> Revert:
    return Revert(*_PACKED.unpack(packed))
