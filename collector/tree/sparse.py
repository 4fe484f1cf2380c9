"""Watch a few paths of a large tree, such as each user's keys, by polling them. inotify would watch all of it."""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from driftline.collector.signatures import signature
from driftline.collector.watcher import ChangeNotice, Notify
from driftline.schemas.keys import KeyPath
from driftline.schemas.patterns import places_below
from driftline.system.mounts import identity_of

_EVERY = 0.5


class SparseWatcher:
    failure: str | None = None

    def __init__(self, root: str, places: Sequence[Sequence[str]], notify: Notify) -> None:
        """Each of `places` is a path, given as one regular expression for each of its segments."""
        self._root, self._places, self._notify = root, places, notify
        self._identity = identity_of(root)
        self._seen = dict(self._signatures((), places))
        self._polled_at = time.monotonic()
        #: What it has seen, with the folders. Whatever it would notice changes one of these, or the root.
        self.paths = self._full_paths()

    def _full_paths(self) -> list[str]:
        return [os.path.join(self._root, *path) for path in self._seen]

    def _signatures(self, folder: KeyPath, places: Sequence[Sequence[str]]) -> Iterator[tuple[KeyPath, int]]:
        try:
            names = os.listdir(os.path.join(self._root, *folder))
        except OSError:  # If it is there, the reader reports it as a blind spot.
            return
        for name in names:
            if below := places_below(places, name):
                with suppress(OSError):
                    info = os.lstat(os.path.join(self._root, *folder, name))
                    yield (*folder, name), signature(info)
                    if stat.S_ISDIR(info.st_mode):
                        yield from self._signatures((*folder, name), below)

    def poll(self) -> None:
        if time.monotonic() - self._polled_at < _EVERY:
            return
        before, self._seen = self._seen, dict(self._signatures((), self._places))
        self._polled_at, self.paths = time.monotonic(), self._full_paths()
        for path in {path for path, _ in before.items() ^ self._seen.items()}:
            self._notify(ChangeNotice(path))

    def in_doubt(self) -> bool:
        return identity_of(self._root) != self._identity

    def stop(self) -> None:
        """Nothing runs between polls."""
