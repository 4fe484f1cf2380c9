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

_NAME_EVENTS = fanotify.CREATE | fanotify.DELETE | fanotify.MOVED_FROM | fanotify.MOVED_TO | fanotify.ON_FOLDER
_CONTENT_EVENTS = fanotify.MODIFY | fanotify.ATTRIB | fanotify.ON_CHILD
_MAX_DEPTH = 500
MAX_FOLDERS = 250_000


class PathWrite(NamedTuple):
    #: None if the write must not be attributed to anyone.
    pid: int | None
    path: bytes
    covers_below: bool


class MarkedTree:
    """One tree's fanotify marks.

    New names are reported for the whole file system, because a new folder is filled before it can be marked.
    Writes to files are reported only for marked folders, because a busy file system has too many.
    """

    def __init__(
        self, group: Fanotify, root: bytes, excluded: Collection[bytes], only: Sequence[Sequence[str]] | None
    ) -> None:
        self._root, self._excluded, self._only = root, excluded, only
        self._group = group
        #: The parent and the name of each folder. The root has no parent.
        self._folders: dict[Handle, tuple[Handle, bytes]] = {}
        self._devices: set[int] = set()
        #: Whether a folder has been left unmarked, so that some writes are not reported.
        self._is_partial = False
        #: Pruning is slow, so it waits until this many more folders have been added.
        self._additions_until_pruning = 0
        #: Whether `_folders` may hold folders whose parent has left the tree.
        self._has_orphans = False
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
        """Add a folder to the index. Returns False if it is too deep, or the index is full."""
        if handle not in self._folders:
            self._additions_until_pruning -= 1
            if self._has_orphans and self._additions_until_pruning < 0:
                self._prune()
        if path.count(b"/") + 1 >= _MAX_DEPTH or (handle not in self._folders and len(self._folders) >= MAX_FOLDERS):
            self._is_partial = True
            return False
        self._folders[handle] = parent, os.path.basename(path)
        return True

    def _prune(self) -> None:
        """Forget the folders below one that was moved out of the tree. They get no notification of their own."""
        self._folders = {handle: place for handle, place in self._folders.items() if self._path(handle) is not None}
        self._has_orphans = False
        self._additions_until_pruning = len(self._folders) // 2

    def _mark_folder(self, folder: int) -> None:
        if (device := os.fstat(folder).st_dev) not in self._devices:
            self._devices.add(device)
            with suppress(OSError):  # A btrfs subvolume allows only the marks on folders.
                self._group.mark(folder, _NAME_EVENTS, whole_file_system=True)
        self._group.mark(folder, _NAME_EVENTS | _CONTENT_EVENTS)

    def _path(self, folder: Handle) -> bytes | None:
        names: list[bytes] = []
        while folder in self._folders and len(names) < _MAX_DEPTH:
            folder, name = self._folders[folder]
            if not folder:
                return b"/".join(reversed(names))
            names.append(name)
        return None

    def writes_in(self, notifications: Sequence[Notification]) -> list[PathWrite]:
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
            # An unreported write below a moved folder would be attributed to whoever moved the folder.
            is_doubtful = self._is_partial and is_move and mask & fanotify.ON_FOLDER
            covers_below = is_move or not mask & fanotify.ON_FOLDER
            found.append(PathWrite(None if is_doubtful else pid, path, covers_below))
        # This comes last, because the kernel may merge a folder's removal into the notification of its creation.
        for handle in departed:
            if not self._is_in_place(handle):
                self._folders.pop(handle, None)
                self._has_orphans = True
        return found

    def _is_in_place(self, handle: Handle) -> bool:
        if (path := self._path(handle)) is not None:
            with suppress(OSError), closing(self._open(path)) as folder:
                return handle_of(folder) == handle
        return False
