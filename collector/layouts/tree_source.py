"""What the sources share whose actual state is a directory tree."""

from abc import abstractmethod
from collections.abc import Iterator

from driftline.collector.records.base import Record
from driftline.collector.setup import Setup
from driftline.collector.source import Prior, Request, Source
from driftline.collector.tree.reader import ChangeKind, Reader
from driftline.collector.tree.selection import Selection
from driftline.collector.tree.stat_cache import CachingWalker, walker_for
from driftline.collector.watcher import Notify, Watcher
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import Key, KeyPath, prefixes
from driftline.schemas.observation import Observation, Reading, Sides


class TreeSource(Source):
    def __init__(self, setup: Setup, reader: Reader) -> None:
        if setup.target.actual is None:
            raise DriftlineError(f"the {setup.layout.name} layout reads a folder: set `actual`, or another `layout`")
        self.selection = Selection(setup, reader)
        self._actual = walker_for(setup, setup.target.actual, reader, self.selection)
        super().__init__(setup, self._open_record(setup))
        self._caches = [each for each in (*self.record.walkers, self._actual) if isinstance(each, CachingWalker)]

    @abstractmethod
    def _open_record(self, setup: Setup) -> Record: ...

    @abstractmethod
    def _read_actual(self, request: Request, record: Reading, known: Sides) -> Reading:
        """The actual state, unsealed. `record` is what was just read of the other side."""

    def _observe(self, request: Request, prior: Prior) -> Observation:
        """Read each path on both sides at once, so that a deploy is never judged by the record before it."""
        unsettled: set[KeyPath] = set()

        def accept(path: KeyPath, kind: ChangeKind) -> bool:
            if request.accept and not request.accept(path, kind):
                unsettled.add(path)
            return path not in unsettled

        record, error = self.record.read(request.paths, accept)
        if not (record.scopes or prior.sides.record):
            return Observation(prior.now, error=error)
        if unsettled:
            request = request._replace(paths=[path for path in request.paths if unsettled.isdisjoint(prefixes(path))])
        return Observation(prior.now, self._read_actual(request, record, prior.sides), record, error=error)

    def _capture(self, request: Request) -> tuple[Reading, Request]:
        return self._read_actual(request, Reading(), Sides({}, {})), request

    def change_time(self, key: Key) -> int | None:
        return self._actual.change_time(self.setup.layout.place(key))

    def watchers(self, notify: Notify) -> list[Watcher]:
        from driftline.collector.tree.inotify import InotifyWatcher

        return [InotifyWatcher(each.root, notify, self.selection.excluded_below(each.root)) for each in self._caches]

    def sweep(self, top: KeyPath, reread: bool) -> Iterator[list[KeyPath]]:
        """Yield, folder by folder, the paths on either side that no longer match the stat cache."""
        for cache in self._caches:
            yield from cache.sweep(top, reread)

    def is_known_folder(self, path: KeyPath) -> bool:
        return all(cache.is_known_folder(path) for cache in self._caches)

    def aliases(self, paths: list[KeyPath]) -> list[KeyPath]:
        return [link for cache in self._caches for link in cache.aliases(paths)]
