"""Files that never stop changing, such as a log in a watched tree. They are read ever less often, and named."""

import logging
import time
from collections.abc import Mapping

from msgspec import Struct

from driftline.collector.tree.change_queue import ChangeQueue
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker
from driftline.schemas.history import Commit
from driftline.schemas.keys import CONTENT, KeyPath, show_path

log = logging.getLogger(__name__)

#: A smaller file costs too little to read.
_LARGE = 32 << 10
#: A file is restless once it has changed so many times, each within so many seconds more than its pause.
_CHANGES, _GAP = 5, 10.0
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_MOST_HINTS = 10


class _Run(Struct):
    """The changes of one file that have followed each other closely."""

    last_at: float
    count: int = 0
    #: The versions whose texts were kept for it.
    contents: list[str] = []

    @property
    def pause(self) -> float:
        return min(_FIRST_PAUSE * 4 ** min(self.count - _CHANGES, 9), _LONGEST_PAUSE) if self.count >= _CHANGES else 0


class RestlessFiles:
    def __init__(self, tracker: Tracker, live: LiveStatus, changes: ChangeQueue) -> None:
        self._tracker, self._live, self._changes = tracker, live, changes
        self._runs: dict[KeyPath, _Run] = {}

    def note(self, sizes: Mapping[KeyPath, int], commit: Commit) -> None:
        """Count the changes of the files that were just read."""
        for path, size in sizes.items():
            key = self._tracker.view.layout.key_at(path)
            if size >= _LARGE and (change := commit.actual.get(key.resource)):
                run = self._runs.setdefault(path, _Run(0))
                run.last_at, run.count = time.monotonic(), run.count + 1
                run.contents += filter(None, [change.after.get(CONTENT)])
                if run.pause:
                    self._changes.slow(path, run.pause)
                    self._drop_texts(path, run)
                if run.count == _CHANGES:
                    log.warning("%s", _hint(path), extra={"target": self._tracker.view.name})
                    self._show_hints()

    def _drop_texts(self, path: KeyPath, run: _Run) -> None:
        """The history keeps the checksum of each version that was read, but only the text of the last."""
        *passed, last = run.contents or [""]
        run.contents = run.contents[-1:]
        kept = (last, self._tracker.view.record.get(path, {}).get(CONTENT, last))
        for content in passed:
            self._tracker.setup.texts.drop(path, content, unless=kept)

    def forget_rested(self) -> None:
        now = time.monotonic()
        for path in [path for path, run in self._runs.items() if now - run.last_at > run.pause + _GAP]:
            del self._runs[path]
            self._changes.slow(path, None)
            self._show_hints()

    def _show_hints(self) -> None:
        self._live.hints = tuple(_hint(path) for path, run in self._runs.items() if run.pause)[:_MOST_HINTS]


def _hint(path: KeyPath) -> str:
    return (
        f"{show_path(path)} changes all the time, so it is read as seldom as once a minute until it rests. "
        "If it is a log, add it to `ignore`"
    )
