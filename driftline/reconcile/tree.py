"""Read and write single entries below a root. No link is ever followed, so no write can leave the root."""

import errno
import os
import stat
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import NamedTuple

from driftline.collector.tree.file_reader import TYPES
from driftline.schemas.keys import KeyPath
from driftline.system.entries import TreeEntry
from driftline.system.files import OPEN_FILE, OPEN_FOLDER, TEMPORARY_PREFIX, closing, open_below, read_regular
from driftline.system.inodes import (
    ACCESS_ACL,
    DEFAULT_ACL,
    LOCKS,
    path_in,
    read_flags,
    read_xattrs,
    write_flags,
)

MAX_BYTES = 256 << 20
_OPENED_TYPES = ("file", "directory")
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def fingerprint(entry: TreeEntry | None) -> str:
    return "" if entry is None else f"{entry.type} {entry.mode:o} {sha256(entry.data).hexdigest()}"


def is_name(segment: str) -> bool:
    return segment not in ("", ".", "..") and "/" not in segment and "\0" not in segment


class Tree(NamedTuple):
    root: str

    @contextmanager
    def _parent(self, path: KeyPath) -> Iterator[tuple[int, str]]:
        if not all(map(is_name, path)):
            raise OSError(errno.EINVAL, "not a path below the root")
        with closing(os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)) as root:
            folder = open_below(root, path[:-1])
        with closing(folder):
            yield folder, path[-1] if path else "."

    def read(self, path: KeyPath) -> TreeEntry | None:
        try:
            with self._parent(path) as (folder, name):
                return _read(folder, name)
        except OSError as error:
            if error.errno in _NOT_THERE:
                return None
            raise

    def names(self, path: KeyPath) -> list[str]:
        with self._parent(path) as (folder, name), closing(os.open(name, OPEN_FOLDER, dir_fd=folder)) as inside:
            return sorted(os.listdir(inside))

    def put(self, path: KeyPath, before: TreeEntry | None, after: TreeEntry | None) -> None:
        """Write an entry, or remove it for None. A file is replaced atomically, and only an empty folder is removed."""
        with self._parent(path) as (folder, name):
            with _unlocked(folder, name, before):
                if after is None:
                    _remove(folder, name)
                elif not (before and _update_in_place(folder, name, before, after)):
                    _replace(folder, name, before, after)
            if (
                after
                and after.flags is not None
                and after.type in _OPENED_TYPES
                and (after.flags or (before and before.flags))
            ):
                _set_flags(folder, name, after.flags)
            os.fsync(folder)


def _read(folder: int, name: str) -> TreeEntry:
    info = os.lstat(name, dir_fd=folder)
    kind = TYPES.get(stat.S_IFMT(info.st_mode), "other")
    entry = TreeEntry(kind, stat.S_IMODE(info.st_mode), b"", info.st_uid, info.st_gid, flags=0)
    if kind == "link":
        return entry._replace(data=os.readlink(os.fsencode(name), dir_fd=folder))
    if kind not in _OPENED_TYPES or (kind == "directory" and not os.access(name, os.R_OK, dir_fd=folder)):
        return entry._replace(xattrs=read_xattrs(path_in(folder, name)))
    with closing(os.open(name, OPEN_FILE, dir_fd=folder)) as descriptor:
        data = read_regular(descriptor, MAX_BYTES) if kind == "file" else b""
        return entry._replace(data=data, xattrs=read_xattrs(descriptor), flags=read_flags(descriptor))


@contextmanager
def _unlocked(folder: int, name: str, entry: TreeEntry | None) -> Iterator[None]:
    """Lift the flags that forbid a write. If the write fails, they are put back."""
    if entry is None or entry.flags is None or not entry.is_locked:
        yield
        return
    _set_flags(folder, name, entry.flags & ~LOCKS)
    try:
        yield
    except BaseException:
        _set_flags(folder, name, entry.flags)
        raise


def _set_flags(folder: int, name: str, flags: int) -> None:
    with closing(os.open(name, OPEN_FILE, dir_fd=folder)) as descriptor:
        write_flags(descriptor, flags)


def _remove(folder: int, name: str) -> None:
    try:
        os.unlink(name, dir_fd=folder)
    except IsADirectoryError:
        os.rmdir(name, dir_fd=folder)


def _update_in_place(folder: int, name: str, before: TreeEntry, after: TreeEntry) -> bool:
    """Change only the metadata, and say if that was enough. Not with hard links, which may lie outside the tree."""
    if (before.type, before.data) != (after.type, after.data) or after.type not in _OPENED_TYPES:
        return False
    with closing(os.open(name, OPEN_FILE, dir_fd=folder)) as descriptor:
        if after.type == "file" and os.fstat(descriptor).st_nlink > 1:
            return False
        _set_metadata(descriptor, after, unwanted=dict(before.xattrs))
    return True


def _set_metadata(descriptor: int, entry: TreeEntry, unwanted: Container[str]) -> None:
    """Set the owner, the xattrs and then the mode: a new owner clears the setuid bit, and an ACL sets the mode."""
    info = os.fstat(descriptor)
    if entry.uid not in (-1, info.st_uid) or entry.gid not in (-1, info.st_gid):
        os.fchown(descriptor, entry.uid, entry.gid)
    present, wanted = dict(read_xattrs(descriptor)), dict(entry.xattrs)
    for key in present.keys() - wanted.keys():
        if key in unwanted:
            os.removexattr(descriptor, key)
    for key, value in wanted.items():
        if present.get(key) != value:
            os.setxattr(descriptor, key, value)
    os.fchmod(descriptor, entry.mode)


def _replace(folder: int, name: str, before: TreeEntry | None, after: TreeEntry) -> None:
    # The name is the same each time, so that the next apply removes a temporary file left by a killed one.
    temporary = TEMPORARY_PREFIX + sha256(os.fsencode(name)).hexdigest()[:12]
    if os.geteuid() == 0:
        above = os.fstat(folder)
        after = after._replace(
            uid=above.st_uid if after.uid < 0 else after.uid, gid=above.st_gid if after.gid < 0 else after.gid
        )
    try:
        with suppress(FileNotFoundError):
            _remove(folder, temporary)
        _create(folder, temporary, after)
        if before and "directory" in (before.type, after.type):
            _remove(folder, name)
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            _remove(folder, temporary)
        raise


def _create(folder: int, name: str, entry: TreeEntry) -> None:
    if entry.type == "link":
        os.symlink(entry.data, name, dir_fd=folder)
        os.chown(name, entry.uid, entry.gid, dir_fd=folder, follow_symlinks=False)
        return
    flags = OPEN_FILE
    if entry.type == "directory":
        os.mkdir(name, 0o700, dir_fd=folder)
    elif entry.type == "fifo":
        os.mkfifo(name, 0o600, dir_fd=folder)
    elif entry.type == "file":
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    else:
        raise OSError(errno.ENOTSUP, f"a {entry.type} cannot be made again")
    with closing(os.open(name, flags, 0o600, dir_fd=folder)) as descriptor:
        if entry.type == "file":
            with open(descriptor, "wb", closefd=False) as file:
                file.write(entry.data)
            os.fsync(descriptor)
        _set_metadata(descriptor, entry, unwanted=(ACCESS_ACL, DEFAULT_ACL))  # Drop the ACLs inherited from the folder.
