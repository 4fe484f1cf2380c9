"""What applies overwrote. This is the one place where a sensitive value may rest, so it is private."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from driftline.reconcile.tree import Entry
from driftline.schemas.errors import Refusal
from driftline.schemas.keys import printable
from driftline.schemas.plans import Subject
from driftline.statedir.writing import store_file

KEPT = 20


class Saved(msgspec.Struct, frozen=True):
    """One path as it was. It is on disk before the path is touched."""

    root: bytes
    #: The path as it is shown, as are the keys' resources and suffixes.
    path: str
    keys: list[tuple[str, str]]
    findings: list[Subject]
    before: Entry | None
    #: The fingerprint of what took its place.
    after: str


def _numbers(folder: str) -> list[int]:
    return sorted(int(name) for name in os.listdir(folder) if name.isdigit()) if os.path.isdir(folder) else []


class Backup(NamedTuple):
    """The backup of one apply. It exists from its first write."""

    folder: str

    @classmethod
    def next(cls, home: str) -> "Backup":
        return cls(os.path.join(home, str(max(_numbers(home), default=0) + 1)))

    @classmethod
    def last(cls, home: str) -> "Backup | None":
        backups = (cls(os.path.join(home, str(number))) for number in reversed(_numbers(home)))
        return next((backup for backup in backups if _numbers(backup.folder)), None)

    def save(self, number: int, saved: Saved) -> None:
        store_file(os.path.join(self.folder, str(number)), msgspec.msgpack.encode(saved))

    def load(self) -> dict[int, Saved]:
        found = {}
        for number in _numbers(self.folder):
            try:
                with open(path := os.path.join(self.folder, str(number)), "rb") as file:
                    found[number] = msgspec.msgpack.decode(file.read(), type=Saved)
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
