"""Backups of what each apply overwrote. Only here are secrets stored in the clear, so the files are private."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from driftline.schemas.errors import Refusal
from driftline.schemas.keys import printable
from driftline.schemas.plans import Subject
from driftline.statedir.writing import store_file
from driftline.system.entries import TreeEntry

#: How many applies of one target can be undone.
KEPT = 20


class SavedEntry(msgspec.Struct, frozen=True):
    """One path as it was before an apply. This is on disk before the path is written to."""

    root: bytes
    #: The path, and the keys as (resource, suffix), in their displayed form.
    path: str
    keys: list[tuple[str, str]]
    findings: list[Subject]
    before: TreeEntry | None
    #: The fingerprint of the entry that the apply wrote.
    after: str


def _numbers(folder: str) -> list[int]:
    return sorted(int(name) for name in os.listdir(folder) if name.isdigit()) if os.path.isdir(folder) else []


class Backup(NamedTuple):
    """The backup of one apply. Its folder is created by the first `save`."""

    folder: str

    @classmethod
    def next(cls, home: str) -> "Backup":
        return cls(os.path.join(home, str(max(_numbers(home), default=0) + 1)))

    @classmethod
    def last(cls, home: str) -> "Backup | None":
        backups = (cls(os.path.join(home, str(number))) for number in reversed(_numbers(home)))
        return next((backup for backup in backups if _numbers(backup.folder)), None)

    def save(self, number: int, saved: SavedEntry) -> None:
        store_file(os.path.join(self.folder, str(number)), msgspec.msgpack.encode(saved))

    def load(self) -> dict[int, SavedEntry]:
        found = {}
        for number in _numbers(self.folder):
            try:
                with open(path := os.path.join(self.folder, str(number)), "rb") as file:
                    found[number] = msgspec.msgpack.decode(file.read(), type=SavedEntry)
            except PermissionError:
                raise Refusal("the last apply was run by root, so only root can undo it") from None
            except msgspec.DecodeError:
                raise Refusal(f"{printable(path)} is damaged: remove it to undo the rest") from None
        return found

    def drop(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self.folder, str(number)))
        if not _numbers(self.folder):
            shutil.rmtree(self.folder, ignore_errors=True)


def drop_old(home: str) -> None:
    for number in _numbers(home)[:-KEPT]:
        shutil.rmtree(os.path.join(home, str(number)), ignore_errors=True)
