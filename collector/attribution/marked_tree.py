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


class Touch(NamedTuple):
    pid: int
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
        self._mark(b"", b"")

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
                    handle = self._mark_folder(folder)
                    self._folders[handle] = parent, os.path.basename(path)
                    with os.scandir(folder) as listing:
                        names = [os.fsencode(entry.name) for entry in listing if entry.is_dir(follow_symlinks=False)]
            except OSError:  # It has gone, or cannot be marked: writes in it have no actor.
                if not path:
                    raise
                continue
            below = (os.path.join(path, name) for name in names)
            stack += ((handle, each) for each in below if self._is_watched(each))

    def _mark_folder(self, folder: int) -> Handle:
        if (device := os.fstat(folder).st_dev) not in self._devices:
            self._devices.add(device)
            with suppress(OSError):  # A btrfs subvolume allows only the marks on folders.
                self._group.mark(folder, _OF_NAMES, whole_file_system=True)
        self._group.mark(folder, _OF_NAMES | _OF_ENTRIES)
        return handle_of(folder)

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
        for mask, pid, folder, name, entry in notifications:
            if (above := self._path(folder)) is None:
                continue
            path = above if name == b"." else os.path.join(above, name)
            if not self._is_watched(path):
                continue
            if mask & fanotify.ON_FOLDER and mask & (fanotify.CREATE | fanotify.MOVED_TO):
                self._folders[entry] = folder, name
                self._mark(folder, path)
            if mask & fanotify.ON_FOLDER and mask & (fanotify.DELETE | fanotify.MOVED_FROM):
                departed.add(entry)
            is_move = bool(mask & (fanotify.MOVED_FROM | fanotify.MOVED_TO))
            found.append(Touch(pid, path, covers_below=is_move or not mask & fanotify.ON_FOLDER))
        # Only now, because the kernel may merge a folder's removal into the notification of its creation.
        for handle in departed:
            if not self._is_in_place(handle):
                self._folders.pop(handle, None)
        return found

    def _is_in_place(self, handle: Handle) -> bool:
        if (path := self._path(handle)) is not None:
            with suppress(OSError), closing(self._open(path)) as folder:
                return handle_of(folder) == handle
        return False
