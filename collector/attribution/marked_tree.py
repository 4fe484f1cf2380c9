"""Keep fanotify's marks on every folder of one tree, and turn its notifications into paths."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from driftline.collector.attribution import fanotify
from driftline.collector.attribution.fanotify import Fanotify, Handle, Notification, handle_of
from driftline.schemas.patterns import places_below
from driftline.system.files import OPEN_FOLDER, closing

_OF_NAMES = fanotify.CREATE | fanotify.DELETE | fanotify.MOVED_FROM | fanotify.MOVED_TO | fanotify.ON_FOLDER
_OF_ENTRIES = fanotify.MODIFY | fanotify.ATTRIB | fanotify.ON_CHILD
_DEEPEST = 500
MOST_FOLDERS = 250_000


class Touch(NamedTuple):
    #: None if the write must not be put down to anyone.
    pid: int | None
    path: bytes
    covers_below: bool


class MarkedTree:
    """New names are heard of from the whole file system, because a new folder is filled before it can be marked.

    Writes to files are heard of only from marked folders, because a busy file system has too many.
    """

    def __init__(
        self, group: Fanotify, root: bytes, excluded: Collection[bytes], only: Sequence[Sequence[str]] | None
    ) -> None:
        self._root, self._excluded, self._only = root, excluded, only
        self._group = group
        #: The parent and the name of each folder. The root has no parent.
        self._folders: dict[Handle, tuple[Handle, bytes]] = {}
        self._devices: set[int] = set()
        #: Whether a folder has been left unmarked, so that some writes are not heard of.
        self._is_partial = False
        #: How many more folders may be added before those below a folder that has left are looked for.
        self._until_pruning = 0
        self._has_strays = False
        self._mark(b"", b"")

    def __len__(self) -> int:
        return len(self._folders)

    def _is_watched(self, path: bytes) -> bool:
        if self._only is not None and path:
            return path not in self._excluded and bool(reduce(places_below, os.fsdecode(path).split("/"), self._only))
        return path not in self._excluded

    def _open(self, path: bytes) -> int:
        return os.open(os.path.join(self._root, path or b"."), OPEN_FOLDER)

    def _mark(self, parent: Handle, top: bytes) -> None:
        stack = [(parent, top)]
        while stack:
            parent, path = stack.pop()
            try:
                with closing(self._open(path)) as folder:
                    handle = handle_of(folder)
                    if not self._remember(handle, parent, path):
                        continue
                    self._mark_folder(folder)
                    with os.scandir(folder) as listing:
                        names = [os.fsencode(entry.name) for entry in listing if entry.is_dir(follow_symlinks=False)]
            except OSError as error:  # It has gone, or cannot be marked: writes in it have no actor.
                if not path:
                    raise
                if not isinstance(error, FileNotFoundError | NotADirectoryError):
                    self._is_partial = True
                continue
            below = (os.path.join(path, name) for name in names)
            stack += ((handle, each) for each in below if self._is_watched(each))

    def _remember(self, handle: Handle, parent: Handle, path: bytes) -> bool:
        """Returns whether there was room for the folder."""
        if handle not in self._folders:
            self._until_pruning -= 1
            if self._has_strays and self._until_pruning < 0:
                self._prune()
        if path.count(b"/") + 1 >= _DEEPEST or (handle not in self._folders and len(self._folders) >= MOST_FOLDERS):
            self._is_partial = True
            return False
        self._folders[handle] = parent, os.path.basename(path)
        return True

    def _prune(self) -> None:
        """Forget the folders below one that was moved out, of which there is no notification."""
        self._folders = {handle: place for handle, place in self._folders.items() if self._path(handle) is not None}
        self._has_strays = False
        self._until_pruning = len(self._folders) // 2

    def _mark_folder(self, folder: int) -> None:
        if (device := os.fstat(folder).st_dev) not in self._devices:
            self._devices.add(device)
            with suppress(OSError):  # A btrfs subvolume allows only the marks on folders.
                self._group.mark(folder, _OF_NAMES, whole_file_system=True)
        self._group.mark(folder, _OF_NAMES | _OF_ENTRIES)

    def _path(self, folder: Handle) -> bytes | None:
        names: list[bytes] = []
        while folder in self._folders and len(names) < _DEEPEST:
            folder, name = self._folders[folder]
            if not folder:
                return b"/".join(reversed(names))
            names.append(name)
        return None

    def touches(self, notifications: Sequence[Notification]) -> list[Touch]:
        found, departed = [], set()
        for notification in notifications:
            mask, pid, folder, name, entry = notification
            if not notification.is_write or (above := self._path(folder)) is None:
                continue
            path = above if name == b"." else os.path.join(above, name)
            if not self._is_watched(path):
                continue
            is_new_folder = mask & fanotify.ON_FOLDER and mask & (fanotify.CREATE | fanotify.MOVED_TO)
            if is_new_folder and self._remember(entry, folder, path):
                self._mark(folder, path)
            if mask & fanotify.ON_FOLDER and mask & (fanotify.DELETE | fanotify.MOVED_FROM):
                departed.add(entry)
            is_move = bool(mask & (fanotify.MOVED_FROM | fanotify.MOVED_TO))
            # Someone else may have written below a moved folder unheard, and its mover would get the credit.
            is_doubtful = self._is_partial and is_move and mask & fanotify.ON_FOLDER
            covers_below = is_move or not mask & fanotify.ON_FOLDER
            found.append(Touch(None if is_doubtful else pid, path, covers_below))
        # Only now, because the kernel may merge a folder's removal into the notification of its creation.
        for handle in departed:
            if not self._is_in_place(handle):
                self._folders.pop(handle, None)
                self._has_strays = True
        return found

    def _is_in_place(self, handle: Handle) -> bool:
        if (path := self._path(handle)) is not None:
            with suppress(OSError), closing(self._open(path)) as folder:
                return handle_of(folder) == handle
        return False
