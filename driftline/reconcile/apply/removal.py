"""What an apply never removes: the files that Driftline runs on, and entries that an undo could not make again."""

import os
import re

from driftline.engine.obstacles import WRITABLE_TYPES
from driftline.schemas.keys import KeyPath
from driftline.system.entries import TreeEntry

OWN_FILE = "it is one of Driftline's own files"

_OWN_SETUP = re.compile(
    r"""(?x)
    /driftline(?:-attribution)?\.service(?:\.d/[^/]+|\.d)?\Z  # The units, their drop-ins and their links.
    | /driftline\.toml\Z
    | /etc/driftline(?:/|\Z)  # The config, with the page's token and the unit's environment.
    """
)


def is_own_setup(root: str, path: KeyPath) -> bool:
    """Whether a path in the tree at `root` is part of how Driftline is set up on a host."""
    return _OWN_SETUP.search(os.path.join(os.path.realpath(root), *path)) is not None


def why_irreplaceable(entry: TreeEntry, force: bool) -> str | None:
    """Why an undo could not bring an entry back once it is removed."""
    if entry.type not in WRITABLE_TYPES:
        return f"an undo could not make a {entry.type} again: remove it by hand"
    is_ours = entry.uid == os.geteuid() and entry.gid in (os.getegid(), *os.getgroups())
    if not (is_ours or os.geteuid() == 0 or force):
        return "only root could give it back to its owner and group in an undo (--force overrides)"
    return None
