"""Since when a target has watched the files that it watches now.

The history has no row for a file that did not exist, and none for a file that was not watched. This tells them apart.
"""

import msgspec
from msgspec import Struct

from driftline.schemas.times import FOREVER
from driftline.statedir.names import StateDir
from driftline.statedir.writing import store_file


class Scope(Struct, frozen=True):
    #: Digests of the target's folder, and of the settings that pick the files in it.
    root: str = ""
    selection: str = ""
    root_since: int = 0
    selection_since: int = FOREVER


def load_scope(state: StateDir, target: str) -> Scope:
    try:
        with open(state.scope(target), "rb") as file:
            return msgspec.json.decode(file.read(), type=Scope)
    except (OSError, msgspec.DecodeError):
        return Scope()


def note_scope(state: StateDir, target: str, root: str, selection: str, now: int) -> None:
    last = load_scope(state, target)
    if (root, selection) != (last.root, last.selection):
        root_since = last.root_since if last.root in ("", root) else now
        store_file(state.scope(target), msgspec.json.encode(Scope(root, selection, root_since, now)))
