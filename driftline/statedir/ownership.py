"""Give the files that root writes in another user's state directory to that user, who would otherwise be locked out."""

import os
import stat
from contextlib import suppress

from driftline.statedir.names import StateDir
from driftline.system.files import OPEN_FILE, closing


def give_to_owner_of(folder: str, descriptor: int) -> None:
    if os.geteuid() == 0 and (owner := os.stat(folder)).st_uid != 0:
        info = os.fstat(descriptor)
        # The owner could have put a hard link to one of root's own files there.
        if info.st_uid == 0 and (stat.S_ISDIR(info.st_mode) or info.st_nlink == 1):
            os.fchown(descriptor, owner.st_uid, owner.st_gid)


def hand_back(state: StateDir) -> None:
    """Give all of root's files to the directory's owner, except backups: these hold what only root could read."""
    if os.geteuid() != 0 or os.stat(state.path).st_uid == 0:
        return
    for parent, _, names, folder in os.fwalk(os.path.realpath(state.path)):
        give_to_owner_of(state.path, folder)
        is_backup = os.path.relpath(parent, os.path.realpath(state.path)).startswith("backups/")
        for name in names:
            if not (is_backup and name.isdigit()):
                with suppress(OSError), closing(os.open(name, OPEN_FILE, dir_fd=folder)) as descriptor:
                    give_to_owner_of(state.path, descriptor)
