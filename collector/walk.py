"""Read a directory tree, or parts of it, and find what is stale without opening a file."""

import errno
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from driftline.collector.looks import Accept, ChangeKind, Reader
from driftline.collector.selection import Selection
from driftline.collector.sharing import can_share, share
from driftline.collector.signatures import UNTRUSTED, signature, signatures_in, trusted_signature
from driftline.schemas.errors import reason
from driftline.schemas.keys import KeyPath, prefixes, within
from driftline.schemas.observation import Reading
from driftline.system.files import closing, explain_failure, open_below

_MAX_NESTED_LINKS = 8
#: With this many folders waiting, a second process pays.
_WORTH_SHARING = 500
_GONE = (errno.ENOENT, errno.ENOTDIR)


class Folder(NamedTuple):
    path: KeyPath
    #: Where it is on disk. This differs from `path` below a followed link.
    real: KeyPath
    #: Others may not enter it, or a folder above it.
    private: bool = False
    links: int = 0


class Walker:
    """With `remember`, it keeps a stat cache of all that it has read."""

    def __init__(self, root: str, reader: Reader, selection: Selection, remember: bool) -> None:
        self.root = root
        self._reader = reader
        self._selection = selection
        self._remember = remember
        self._known: dict[KeyPath, dict[str, int]] = {}
        self._root_signature = UNTRUSTED
        #: The target of each followed link; None if it leads nowhere.
        self._links: dict[KeyPath, KeyPath | None] = {}
        self._excluded: set[KeyPath] = set()
        self.progress: Callable[[int], None] = lambda count: None
        #: Whether a second process may read a part. A stat cache would not see what it read.
        self.may_share = not remember
        #: In that process: the paths that the first must read again, because it needs their bytes.
        self.again: list[KeyPath] | None = None

    def look(self, paths: Iterable[KeyPath], accept: Accept | None = None) -> Reading:
        """Read each path with all that lies below it."""
        out = Reading()
        try:
            root = self._open_root()
        except OSError as error:
            self._forget(())
            return Reading(scopes=[()], blind={(): explain_failure(self.root, error)})
        with closing(root):
            done: set[KeyPath] = set()
            for path in sorted({self._widen(path) for path in paths}):
                if done.isdisjoint(prefixes(path)) and (scope := self._look(out, root, path, accept)) is not None:
                    done.add(scope)
                    out.scopes.append(scope)
        return out

    def _open_root(self) -> int:
        self._excluded = self._selection.excluded_below(self.root)
        return os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)

    def _widen(self, path: KeyPath) -> KeyPath:
        """Start at the highest folder not yet known, or at the link that leads to the path."""
        if not self._remember:
            return path
        return next((p for p in prefixes(path) if p in self._links or p not in self._known), path)

    def _look(self, out: Reading, root: int, path: KeyPath, accept: Accept | None) -> KeyPath | None:
        if not path:
            self._forget(())
            self._read_everything(out, root)
            return ()
        try:
            parent, private = self._open_parent(root, path)
        except OSError:
            return self._look(out, root, path[:-1], accept)
        found, below = Reading(), list[Folder]()
        with closing(parent):
            signatures: dict[str, int] = {}
            try:
                entries = [(path[-1], stat.S_IFMT(os.lstat(path[-1], dir_fd=parent).st_mode))]
            except OSError as error:
                if error.errno not in _GONE:
                    return self._look(out, root, path[:-1], accept)
                entries = []
            self._links.pop(path, None)
            empty = self._read(found, root, parent, Folder(path[:-1], path[:-1], private), entries, below, signatures)
        siblings = self._known.get(path[:-1], {})
        present = bool(found.resources or found.blind or below)
        if present == (path[-1] in siblings):
            kind = ChangeKind.EMPTY if empty else ChangeKind.CHANGED
        else:
            kind = ChangeKind.GONE if not present else ChangeKind.EMPTY if empty else ChangeKind.NEW
        if accept and not accept(path, kind):
            return None
        self._forget(path)
        siblings.update(signatures)
        out.add(found)
        self._descend(out, root, below)
        return path

    def _open_parent(self, root: int, path: KeyPath) -> tuple[int, bool]:
        folder, private = open_below(root, ()), False
        for name in path[:-1]:
            with closing(folder) as above:
                folder = open_below(above, (name,))
            private = private or not os.fstat(folder).st_mode & stat.S_IXOTH
        return folder, private

    def _forget(self, path: KeyPath) -> None:
        if path:
            self._known.get(path[:-1], {}).pop(path[-1], None)
        if path in self._known and self._links:
            self._links = {link: to for link, to in self._links.items() if link == path or not within(link, path)}
        stack = [path]
        while stack:
            folder = stack.pop()
            stack.extend(child for name in self._known.pop(folder, ()) if (child := (*folder, name)) in self._known)

    def _read_everything(self, out: Reading, root: int) -> None:
        waiting = [Folder((), ())]
        # Level by level, so that the folders that are shared out are of like size.
        while self.may_share and 0 < len(waiting) < _WORTH_SHARING and can_share():
            level, waiting = waiting, []
            for folder in level:
                self._enter(out, root, folder, waiting)
        if len(waiting) < _WORTH_SHARING:
            self._descend(out, root, waiting)
            return
        for found, again in share(waiting, partial(self._descend, out, root), partial(self._help, root), keep=root):
            for path in again:
                del found.resources[path]
                self._look(found, root, path, None)
            out.add(found)
            self.progress(found.files_read)

    def _help(self, root: int, folders: list[Folder]) -> tuple[Reading, list[KeyPath]]:
        self.again, self.progress = [], lambda count: None
        self._descend(found := Reading(), root, folders)
        found.files_read -= len(self.again)
        return found, self.again

    def _descend(self, out: Reading, root: int, stack: list[Folder]) -> None:
        while stack:
            self._enter(out, root, stack.pop(), stack)

    def _enter(self, out: Reading, root: int, folder: Folder, below: list[Folder]) -> None:
        try:
            descriptor = open_below(root, folder.real)
            try:
                self._list(out, root, descriptor, folder, below)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _GONE or not folder.path:
                out.blind[folder.path] = reason(error)

    def _list(self, out: Reading, root: int, descriptor: int, folder: Folder, stack: list[Folder]) -> None:
        info = os.fstat(descriptor)
        if not folder.path:
            self._root_signature = signature(info)
            self._reader.folder(out, (), info)
        elif not info.st_mode & stat.S_IXOTH:
            folder = folder._replace(private=True)
        with os.scandir(descriptor) as listing:
            entries = [(e.name, stat.S_IFREG if e.is_file(follow_symlinks=False) else _other_type(e)) for e in listing]
        if entries:
            os.lstat(".", dir_fd=descriptor)  # Fails in a folder that can be listed but not entered.
        signatures: dict[str, int] = {}
        self._read(out, root, descriptor, folder, entries, stack, signatures)
        if self._remember:
            self._known[folder.path] = signatures
        self.progress(len(entries))

    def _read(
        self,
        out: Reading,
        root: int,
        descriptor: int,
        folder: Folder,
        entries: list[tuple[str, int]],
        below: list[Folder],
        signatures: dict[str, int],
    ) -> bool:
        """Read entries of one folder. Its folders are added to `below`."""
        regular, empty, began = {}, False, time.time_ns()
        for name, kind in self._selection.choose(folder.path, entries, self._excluded, out.skipped):
            if kind == stat.S_IFREG and not self._remember:
                regular[name] = name
                continue
            try:
                info = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            path, name = (*folder.path, name), sys.intern(name)
            signatures[name] = trusted_signature(info, began)
            if stat.S_ISREG(info.st_mode):
                regular[name] = name
            elif stat.S_ISDIR(info.st_mode):
                signatures[name] = signature(info)
                self._reader.folder(out, path, info)
                below.append(Folder(path, (*folder.real, name), folder.private, folder.links))
            elif stat.S_ISLNK(info.st_mode) and self._reader.follows_links:
                signatures[name] = UNTRUSTED
                empty |= self._follow(out, root, folder, name, below)
            else:
                self._reader.special(out, descriptor, path, info)
        blind_before = len(out.blind)
        empty |= self._reader.files(out, descriptor, folder.path, regular, folder.private)
        if len(out.blind) > blind_before:
            signatures.update((name, UNTRUSTED) for name in regular if (*folder.path, name) in out.blind)
        return empty

    def _follow(self, out: Reading, root: int, folder: Folder, name: str, below: list[Folder]) -> bool:
        path, top = (*folder.path, name), os.path.realpath(self.root)
        self._links[path] = None
        try:
            resolved = os.path.realpath(os.path.join(top, *folder.real, name), strict=True)
            real = () if resolved == top else tuple(os.path.relpath(resolved, top).split("/"))
            if real[:1] == ("..",) or not self._excluded.isdisjoint(prefixes(real)):
                out.blind[path] = "a link that leaves the tree is not followed"
                return False
            self._links[path] = real
            mode = os.lstat(resolved).st_mode
            if stat.S_ISREG(mode):
                with closing(open_below(root, real[:-1])) as holder:
                    return self._reader.files(out, holder, folder.path, {name: real[-1]}, folder.private)
            if not stat.S_ISDIR(mode):
                out.blind[path] = "not a regular file"
            elif within(folder.real, real) or folder.links >= _MAX_NESTED_LINKS:
                out.blind[path] = "a link loop"
            else:
                below.append(Folder(path, real, folder.private, folder.links + 1))
        except OSError as error:
            if error.errno not in _GONE:
                out.blind[path] = reason(error)
        return False

    def aliases(self, paths: list[KeyPath]) -> list[KeyPath]:
        """The followed links that a change at these paths may have changed."""
        if not self._links:
            return []
        # A link may lead through another link, or through an unlisted name such as a volume's ..data.
        if any(path in self._links or any(name.startswith("..") for name in path) for path in paths):
            return list(self._links)
        changed = set(paths)
        above = {prefix for path in paths for prefix in prefixes(path)}
        return [link for link, to in self._links.items() if to is None or to in above or changed & set(prefixes(to))]

    def is_known_folder(self, path: KeyPath) -> bool:
        """Whether a path is a folder that was read before and still is the same one, so that a sweep will do."""
        if path not in self._known or self._widen(path) != path or path in self._links:
            return False
        try:
            info = os.lstat(os.path.join(self.root, *path)) if path else os.stat(self.root)
        except OSError:
            return False
        return signature(info) == (self._known[path[:-1]].get(path[-1]) if path else self._root_signature)

    def sweep(self, top: KeyPath, reread: bool) -> Iterator[list[KeyPath]]:
        """Yield, folder by folder, the paths that no longer match the stat cache. Looks may run in between."""
        if not self.is_known_folder(top):
            yield [top]
            return
        try:
            root = self._open_root()
        except OSError:
            yield [()]
            return
        with closing(root):
            stack = [top]
            while stack:
                yield self._stale(root, stack.pop(), stack, reread)

    def _stale(self, root: int, folder: KeyPath, stack: list[KeyPath], reread: bool) -> list[KeyPath]:
        known = self._known.get(folder)
        if known is None:
            return [folder]
        try:
            current, folders = signatures_in(root, folder)
        except OSError:
            return [folder]
        stack.extend((*folder, name) for name in folders if current[name] == known.get(name))
        if current == known and not reread:
            return []
        stale = [
            (name, stat.S_IFDIR if name in folders else stat.S_IFREG)
            for name in current.keys() | known.keys()
            if current.get(name) != known.get(name) or (reread and name not in folders)
        ]
        return [(*folder, name) for name, _ in self._selection.choose(folder, stale, self._excluded, [])]

    def change_time(self, path: KeyPath) -> int | None:
        """A path's ctime; for one that is gone, that of the nearest folder that is left."""
        for length in range(len(path), -1, -1):
            place = os.path.join(self.root, *path[:length])
            try:
                follow = self._reader.follows_links or length == 0
                return max(os.lstat(place).st_ctime_ns, os.stat(place, follow_symlinks=follow).st_ctime_ns) // 1000
            except (OSError, ValueError):  # The end of the path may name a part of a value, not a file.
                continue
        return None


def _other_type(entry: os.DirEntry[str]) -> int:
    return stat.S_IFDIR if entry.is_dir(follow_symlinks=False) else 0
