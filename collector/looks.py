"""What a walk of a tree asks of others: how to read entries, and whether to believe what it found."""

import os
from collections.abc import Callable
from enum import Enum, auto
from typing import Protocol

from driftline.schemas.keys import KeyPath
from driftline.schemas.observation import Reading


class ChangeKind(Enum):
    """What a look found. Some shapes are typical of an edit that is not finished."""

    CHANGED = auto()
    NEW = auto()
    EMPTY = auto()
    GONE = auto()


#: Decides whether what a look found at a path is taken now. If not, it is as if the look had not been made.
Accept = Callable[[KeyPath, ChangeKind], bool]


class Reader(Protocol):
    """A layout's way to turn entries into items."""

    follows_links: bool

    def folder(self, out: Reading, path: KeyPath, info: os.stat_result) -> None: ...

    def files(self, out: Reading, folder: int, parent: KeyPath, names: dict[str, str], private: bool) -> bool:
        """Read regular files, given as {name shown: name on disk}. Returns whether one was empty."""

    def special(self, out: Reading, folder: int, path: KeyPath, info: os.stat_result) -> None: ...
