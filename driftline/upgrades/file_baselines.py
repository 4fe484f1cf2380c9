"""Keep a baseline of an earlier release from showing drift in the files that this release is the first to read."""

import os
import re
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from driftline.schemas.keys import KeyPath
from driftline.schemas.observation import Resources

#: The names that those releases skipped, except in the folders that they read whole.
_EDITOR_LEFTOVER = re.compile(
    r"\.git|\.driftline|\.DS_Store|.*~|.*\.sw[px]|\..*\.sw[a-o]|\.#.*|#.*#|.*\.kate-swp|\.goutputstream-.*"
    r"|.*___jb_(?:tmp|old)___",
    re.DOTALL,
)
_PACKAGE_LEFTOVER = re.compile(r".*\.(?:dpkg-\w+|ucf-\w+|rpmnew|rpmsave|pacnew|pacsave)", re.DOTALL)
_READ_WHOLE = re.compile(r".*[-_]enabled|interfaces\.d|pam\.d|cron\.d")


class OlderFileBaseline(NamedTuple):
    """When such a baseline was taken, of which folder, and under which settings."""

    taken_at: int
    root: str
    has_linux_preset: bool
    has_default_ignores: bool

    def drop_skipped_files(self, found: Resources, recorded: Container[KeyPath]) -> None:
        """Remove the files that the baseline skipped and that are older than it. Once one is written, it is drift."""
        for path in [path for path in found if path not in recorded and self._was_skipped(path)]:
            with suppress(OSError):
                if os.lstat(os.path.join(self.root, *path)).st_mtime_ns <= self.taken_at:
                    del found[path]

    def _was_skipped(self, path: KeyPath) -> bool:
        if self.has_linux_preset and path == ("resolv.conf",):
            return True
        folders = (os.path.basename(os.path.abspath(self.root)), *path)
        for folder, name in zip(folders, path, strict=False):
            if _READ_WHOLE.fullmatch(folder):
                continue
            if self.has_default_ignores and _EDITOR_LEFTOVER.fullmatch(name):
                return True
            if self.has_linux_preset and _PACKAGE_LEFTOVER.fullmatch(name):
                return True
        return False
