"""Keep a baseline of an earlier release from showing drift in the files that this release is the first to read."""

import os
import re
from collections.abc import Container
from contextlib import suppress

from driftline.collector.layouts.files.resolvers import RESOLV_CONF
from driftline.collector.options import TreeOptions
from driftline.collector.tree.leftovers import LEFTOVERS
from driftline.schemas.config import Target
from driftline.schemas.keys import KeyPath
from driftline.schemas.observation import Resources

_LEFTOVER = re.compile(LEFTOVERS, re.DOTALL)
_PACKAGE_LEFTOVER = re.compile(r".*\.(?:dpkg-\w+|ucf-\w+|rpmnew|rpmsave|pacnew|pacsave)", re.DOTALL)
#: The only folders in which those releases read leftovers.
_READ_WHOLE = re.compile(r".*[-_]enabled|interfaces\.d|pam\.d|cron\.d")


def drop_unchanged_since(taken_at: int, target: Target, found: Resources, recorded: Container[KeyPath]) -> None:
    """Remove the files that a baseline passed over and that are older than it. Once one is written, it is drift."""
    for path in [path for path in found if path not in recorded and _was_passed_over(target, path)]:
        with suppress(OSError):
            if os.lstat(os.path.join(target.actual or "", *path)).st_mtime_ns <= taken_at:
                del found[path]


def _was_passed_over(target: Target, path: KeyPath) -> bool:
    has_preset = target.preset == "linux"
    if has_preset and path == RESOLV_CONF:
        return True
    folders = (os.path.basename(os.path.abspath(target.actual or "")), *path)
    for folder, name in zip(folders, path, strict=False):
        is_leftover = (TreeOptions.of(target).default_ignores and _LEFTOVER.fullmatch(name)) or (
            has_preset and _PACKAGE_LEFTOVER.fullmatch(name)
        )
        if is_leftover and not _READ_WHOLE.fullmatch(folder):
            return True
    return False
