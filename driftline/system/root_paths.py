"""Read an absolute path, where a key or a pattern is expected, as the key that it has in a tree."""

import os

from driftline.schemas.keys import Style, show_key
from driftline.schemas.traits import LayoutTraits


def below_root(text: str, layout: LayoutTraits, root: str | None, is_local: bool = True) -> str | None:
    """The pattern that a user's text means in one target. None if it is a path of this host outside that target.

    Unless `is_local`, the root is another host's, and this host's files say nothing about it.
    """
    if not text.startswith("/"):
        return text
    if root is not None and layout.is_tree:
        for path, top in _spellings(text, root) if is_local else [(text, root)]:
            if f"{path}/".startswith(top := f"{top.rstrip('/')}/"):
                return _as_key(path[len(top) :], layout, is_literal=is_local and os.path.lexists(path))
    # `/ssh` has always meant the folder `ssh` at the target's root.
    return None if is_local and os.path.lexists(f"/{text.split('/')[1]}") and text != "/" else text


def _spellings(text: str, root: str) -> list[tuple[str, str]]:
    """The path and the root as they are written, and with their links resolved. A link itself has its own key."""
    path = os.path.normpath(text) if os.path.lexists(text) or ":" not in text else text
    folder, name = os.path.split(path)
    resolved = os.path.join(os.path.realpath(folder), name)
    real_root = os.path.realpath(root)
    return [(resolved, real_root), (path, root), (os.path.realpath(path), real_root)]


def _as_key(relative: str, layout: LayoutTraits, is_literal: bool) -> str:
    """The name of a file that exists is taken as it is, although it may hold a colon or a star."""
    if not relative:
        return "**"
    if is_literal or layout.style is Style.DOTTED:
        return show_key(layout.style, layout.key_at(tuple(relative.split("/"))))
    return relative
