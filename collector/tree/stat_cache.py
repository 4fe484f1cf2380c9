"""Remember the signature of all that was read, and so find what is stale without opening a file."""

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator

from driftline.collector.setup import Setup
from driftline.collector.signatures import (
    ITSELF,
    UNTRUSTED,
    extended_signature,
    signature,
    signatures_in,
    trusted_signature,
)
from driftline.collector.tree.reader import Accept, ChangeKind, Progress, Reader, TreeReading
from driftline.collector.tree.selection import Selection
from driftline.collector.tree.walker import Folder, Listed, Walk, Walker
from driftline.schemas.keys import KeyPath, prefixes, within
from driftline.system.files import OPEN_FOLDER, closing


class CachingWalker(Walker):
    """A walker for a tree that is read again and again. It never forks, because it must record every signature."""

    def __init__(self, root: str, reader: Reader, selection: Selection) -> None:
        super().__init__(root, reader, selection)
        self._known: dict[KeyPath, dict[str, int]] = {}
        self._root_signature = UNTRUSTED
        #: The target of each followed link; None if it leads nowhere.
        self._links: dict[KeyPath, KeyPath | None] = {}

    def read(
        self, paths: Iterable[KeyPath], accept: Accept | None = None, progress: Progress | None = None
    ) -> TreeReading:
        out = super().read(map(self._widen, paths), accept, progress)
        if () in out.blind:
            self._forget(())
        for folder, signatures in out.signatures.items():
            if folder in self._known:
                self._known[folder].update(signatures)
            else:
                self._known[folder] = signatures
        return out

    def _widen(self, path: KeyPath) -> KeyPath:
        """Where to start reading a path: at the highest folder not yet known, or at the link that leads to it."""
        return next((p for p in prefixes(path) if p in self._links or p not in self._known), path)

    def _read_everything(self, walk: Walk, out: TreeReading) -> None:
        self._forget(())
        self._root_signature = signature(os.fstat(walk.root))
        self._descend(walk, out, [Folder((), ())])

    def _read_entry(self, walk: Walk, path: KeyPath) -> tuple[TreeReading, list[Folder]]:
        self._links.pop(path, None)
        return super()._read_entry(walk, path)

    def _accepts(self, walk: Walk, path: KeyPath, found: TreeReading, below: list[Folder]) -> bool:
        is_there = bool(found.resources or found.blind or below)
        was_there = path[-1] in self._known.get(path[:-1], {})
        if found.has_empty_file:
            kind = ChangeKind.EMPTY
        elif is_there == was_there:
            kind = ChangeKind.CHANGED
        else:
            kind = ChangeKind.NEW if is_there else ChangeKind.GONE
        if walk.accept and not walk.accept(path, kind):
            return False
        self._forget(path)
        return True

    def _note_link(self, path: KeyPath, target: KeyPath | None) -> None:
        self._links[path] = target

    def _list(self, walk: Walk, out: TreeReading, descriptor: int, folder: Folder, below: list[Folder]) -> None:
        own = extended_signature(descriptor)
        super()._list(walk, out, descriptor, folder, below)
        out.signatures[folder.path][ITSELF] = own

    def _read_entries(
        self, walk: Walk, out: TreeReading, descriptor: int, folder: Folder, entries: list[Listed], below: list[Folder]
    ) -> None:
        """Take each entry's signature, and then read it, so that a change in between leaves it stale."""
        signatures, present, began = {}, [], time.time_ns()
        for name, _ in entries:
            try:
                info = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            name, kind = sys.intern(name), stat.S_IFMT(info.st_mode)
            present.append((name, kind))
            if kind == stat.S_IFDIR:
                signatures[name] = signature(info)
            elif kind == stat.S_IFLNK and self._reader.follows_links:
                signatures[name] = UNTRUSTED
            else:
                signatures[name] = trusted_signature(info, began)
        blind_before = len(out.blind)
        super()._read_entries(walk, out, descriptor, folder, present, below)
        if len(out.blind) > blind_before:
            unread = (name for name, kind in present if kind == stat.S_IFREG and (*folder.path, name) in out.blind)
            signatures.update(dict.fromkeys(unread, UNTRUSTED))
        out.signatures[folder.path] = signatures

    def hard_links_of(self, paths: list[KeyPath]) -> list[KeyPath]:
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
        """Whether a path is a folder that was read before and still is the same one, so that a sweep is enough."""
        if path not in self._known or self._widen(path) != path or path in self._links:
            return False
        try:
            with closing(os.open(os.path.join(self.root, *path) if path else self.root + "/.", OPEN_FOLDER)) as folder:
                info, own = os.fstat(folder), extended_signature(folder)
        except OSError:
            return False
        if own != self._known[path].get(ITSELF):
            return False
        return signature(info) == (self._known[path[:-1]].get(path[-1]) if path else self._root_signature)

    def sweep(self, top: KeyPath, reread: bool) -> Iterator[list[KeyPath]]:
        """Yield, folder by folder, the paths that no longer match the stat cache. Reads may run in between."""
        if not self.is_known_folder(top):
            yield [top]
            return
        try:
            walk = self._begin(None, None)
        except OSError:
            yield [()]
            return
        with closing(walk.root):
            stack = [top]
            while stack:
                yield self._stale(walk, stack.pop(), stack, reread)

    def _stale(self, walk: Walk, folder: KeyPath, stack: list[KeyPath], reread: bool) -> list[KeyPath]:
        known = self._known.get(folder)
        if known is None:
            return [folder]
        try:
            current, folders = signatures_in(walk.root, folder)
        except OSError:
            return [folder]
        if current[ITSELF] != known.get(ITSELF):
            return [folder]
        stack.extend((*folder, name) for name in folders if current[name] == known.get(name))
        if current == known and not reread:
            return []
        stale = [
            (name, stat.S_IFDIR if name in folders else stat.S_IFREG)
            for name in current.keys() | known.keys()
            if current.get(name) != known.get(name) or (reread and name not in folders and name != ITSELF)
        ]
        return [(*folder, name) for name, _ in self._selection.choose(folder, stale, walk.excluded, [])]

    def _forget(self, path: KeyPath) -> None:
        if path:
            self._known.get(path[:-1], {}).pop(path[-1], None)
        if path in self._known and self._links:
            self._links = {link: to for link, to in self._links.items() if link == path or not within(link, path)}
        stack = [path]
        while stack:
            folder = stack.pop()
            stack.extend(child for name in self._known.pop(folder, ()) if (child := (*folder, name)) in self._known)


def walker_for(setup: Setup, root: str, reader: Reader, selection: Selection) -> Walker:
    return (CachingWalker if setup.watches else Walker)(root, reader, selection)
