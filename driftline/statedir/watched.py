"""The targets that a daemon was watching, so that `status` can tell when it no longer is."""

from collections.abc import Collection
from contextlib import suppress

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from driftline.statedir.names import StateDir
from driftline.statedir.writing import store_file


class Watched(Struct, frozen=True):
    #: How often each target is rescanned.
    rescan_every: dict[str, str] = field(default_factory=dict)
    #: Whether the daemon was told to stop. Otherwise it runs, or has died.
    stopped: bool = False


def load_watched(state: StateDir) -> Watched:
    with suppress(OSError, msgspec.DecodeError), open(state.watched, "rb") as file:
        return msgspec.json.decode(file.read(), type=Watched)
    return Watched()


def save_watched(state: StateDir, watched: Watched) -> None:
    if watched != load_watched(state):
        store_file(state.watched, msgspec.json.encode(watched))


def hand_to_scans(state: StateDir, names: Collection[str]) -> None:
    """Stop expecting a daemon for these targets, if it was stopped on purpose. Commands scan them instead."""
    if (watched := load_watched(state)).stopped:
        rest = {name: every for name, every in watched.rescan_every.items() if name not in names}
        save_watched(state, replace(watched, rescan_every=rest))
