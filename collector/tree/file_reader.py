"""Read a directory's entries as files: each with its type, mode, owner, group, link target and content."""

import hashlib
import os
import stat
from functools import lru_cache

from driftline.collector.secrets.names import is_secret_file
from driftline.collector.tree.reader import TreeReading
from driftline.schemas.errors import reason
from driftline.schemas.keys import CONTENT, GROUP, LINK, MODE, OWNER, TYPE, Key, KeyPath
from driftline.schemas.values import Items, storable
from driftline.system.accounts import Accounts
from driftline.system.decoding import MAX_TEXT_BYTES
from driftline.system.files import OPEN_FILE

TYPES = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "link",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
    stat.S_IFCHR: "character device",
    stat.S_IFBLK: "block device",
}
_CHUNK = 1 << 20


def checksum(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


@lru_cache(maxsize=1024)
def _type_and_mode(mode: int) -> Items:
    items: Items = {TYPE: TYPES.get(stat.S_IFMT(mode), "other")}
    if not stat.S_ISLNK(mode):
        items[MODE] = f"{stat.S_IMODE(mode):04o}"
    return items


class FilesReader:
    """Never follows a link, and never opens a FIFO or a device."""

    follows_links = False

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts

    def _items(self, info: os.stat_result) -> Items:
        owners = {OWNER: self._accounts.user(info.st_uid), GROUP: self._accounts.group(info.st_gid)}
        return _type_and_mode(info.st_mode) | owners

    def folder(self, out: TreeReading, path: KeyPath, info: os.stat_result) -> None:
        out.resources[path] = self._items(info)

    def special(self, out: TreeReading, folder: int, path: KeyPath, info: os.stat_result) -> None:
        items = self._items(info)
        if stat.S_ISLNK(info.st_mode):
            try:
                items[LINK] = storable(os.readlink(path[-1], dir_fd=folder))
            except FileNotFoundError:
                return
            except OSError as error:
                out.blind[path] = reason(error)
                return
        out.resources[path] = items

    def files(self, out: TreeReading, folder: int, parent: KeyPath, names: dict[str, str], private: bool) -> None:
        for name in names:
            path = (*parent, name)
            try:
                info, content, data = _read(folder, name)
            except FileNotFoundError:
                continue
            except OSError as error:
                try:
                    info, content, data = os.lstat(name, dir_fd=folder), None, None
                except FileNotFoundError:
                    continue
                if stat.S_ISREG(info.st_mode):
                    out.blind[path] = reason(error)
            if not stat.S_ISREG(info.st_mode):  # It was replaced after it was listed.
                self.special(out, folder, path, info)
                continue
            items = out.resources[path] = self._items(info)
            if private or not info.st_mode & stat.S_IROTH or is_secret_file(path):
                out.marked.add(Key(path))
            if content is not None:
                items[CONTENT] = content
                out.files_read += 1
            if data is not None:
                out.hold(path, data)
                if not data:
                    out.has_empty_file = True


def _read(folder: int, name: str) -> tuple[os.stat_result, str | None, bytes | None]:
    descriptor = os.open(name, OPEN_FILE, dir_fd=folder)
    try:
        info = os.fstat(descriptor)
        if not stat.S_ISREG(info.st_mode):
            return info, None, None
        data = os.read(descriptor, min(info.st_size, MAX_TEXT_BYTES) + 1)
        if len(data) == info.st_size <= MAX_TEXT_BYTES:
            return info, checksum(data), data
        digest, size = hashlib.sha256(data), len(data)
        while chunk := os.read(descriptor, _CHUNK):
            digest.update(chunk)
            size += len(chunk)
            data = data + chunk if size <= MAX_TEXT_BYTES else b""
        return info, "sha256:" + digest.hexdigest(), data if size <= MAX_TEXT_BYTES else None
    finally:
        os.close(descriptor)
