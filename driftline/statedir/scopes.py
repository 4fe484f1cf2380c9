"""Since when a target has watched the files that it watches now.

The history has no row for a file that did not exist, and none for a file that was not watched. This tells them apart.
"""

import msgspec
from msgspec import Struct

from driftline.statedir.names import StateDir
from driftline.statedir.writing import store_file


class Scope(Struct, frozen=True):
    #: Digests of the target's folder, and of the settings that pick the files in it.
    root: str = ""
    selection: str = ""
    root_since: int = 0
    selection_since: int = 0


def current_scope(state: StateDir, target: str, root: str, selection: str, now: int) -> Scope:
    """The scope that has these digests. What differs from the saved one holds from now."""
    last = _load(state, target)
    if (root, selection) == (last.root, last.selection):
        return last
    return Scope(root, selection, last.root_since if last.root in ("", root) else now, now)


def save_scope(state: StateDir, target: str, scope: Scope) -> None:
    if scope != _load(state, target):
        store_file(state.scope(target), msgspec.json.encode(scope))


def _load(state: StateDir, target: str) -> Scope:
    try:
        with open(state.scope(target), "rb") as file:
            return msgspec.json.decode(file.read(), type=Scope)
    except (OSError, msgspec.DecodeError):
        return Scope()
