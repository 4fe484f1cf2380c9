"""One thread looks at the roots and the record files of all targets, so that their own threads can sleep."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Sequence

from driftline.system.mounts import all_mounts

#: How often each path is looked at. That is one stat call.
POLL = 0.25
#: With more targets than this allows, each is looked at less often.
_TARGETS_A_SECOND = 200


class Sentry:
    def __init__(self) -> None:
        self._posts: dict[Callable[[], None], tuple[Sequence[str], list[Hashable]]] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._loop, name="sentry", daemon=True).start()

    def post(self, paths: Sequence[str], alarm: Callable[[], None]) -> None:
        """Call `alarm` whenever one of some paths, or the table of mounts, has changed."""
        with self._lock:
            self._posts[alarm] = paths, list(map(_look, paths))

    def dismiss(self, alarm: Callable[[], None]) -> None:
        with self._lock:
            self._posts.pop(alarm, None)

    def _loop(self) -> None:
        mounts = all_mounts()
        while True:
            time.sleep(max(POLL, len(self._posts) / _TARGETS_A_SECOND))
            before, mounts = mounts, all_mounts()
            with self._lock:
                posts = list(self._posts.items())
            for alarm, (paths, seen) in posts:
                if (now := list(map(_look, paths))) != seen or mounts is not before:
                    seen[:] = now
                    alarm()


def _look(path: str) -> Hashable:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ino, info.st_dev, info.st_ctime_ns
