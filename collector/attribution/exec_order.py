"""Tell whether a process wrote before or after its exec.

A notification carries no time. But fanotify reports the opening of a program in the same queue as the writes, so the
queue gives their order.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from driftline.collector.attribution import fanotify
from driftline.collector.attribution.fanotify import Fanotify, Handle, Notification, handle_of
from driftline.schemas.keys import printable
from driftline.system.files import OPEN_FOLDER, closing

#: The folders that hold the interpreters and the programs that usually write files.
_PROGRAM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin")
_MAX_FOLDERS = 4096


class ExecOrder(NamedTuple):
    #: For each process: the programs and scripts that it opened in order to run them.
    opened: dict[int, list[str]]
    #: The processes that wrote first and opened a program afterwards.
    wrote_first: set[int]


class ExecMarks:
    """Asks fanotify to report execs.

    It marks folders, because an upgrade replaces a program's file, and overlayfs allows no wider mark.
    """

    def __init__(self, group: Fanotify) -> None:
        self._group = group
        self._folders: dict[Handle, str] = {}

    def mark(self, trusted: Iterable[str]) -> None:
        folders = [*_PROGRAM_FOLDERS, *(os.path.dirname(os.path.realpath(program)) for program in trusted)]
        for path in dict.fromkeys(map(os.path.realpath, folders)):
            with suppress(OSError), closing(os.open(path, OPEN_FOLDER)) as folder:
                self._group.mark(folder, fanotify.OPEN_EXEC | fanotify.ON_CHILD)
                if len(self._folders) < _MAX_FOLDERS:
                    self._folders[handle_of(folder)] = path

    def order_of(self, notifications: Iterable[Notification]) -> ExecOrder:
        order, writers = ExecOrder({}, set()), set()
        for notification in notifications:
            if notification.is_write:
                writers.add(notification.pid)
            if not notification.mask & fanotify.OPEN_EXEC:
                continue
            if notification.pid in writers:
                order.wrote_first.add(notification.pid)
            if folder := self._folders.get(notification.folder):
                path = printable(os.path.join(folder, os.fsdecode(notification.name)))
                order.opened.setdefault(notification.pid, []).append(path)
        return order
