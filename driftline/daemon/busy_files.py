"""Files that never stop changing, such as a log in a watched tree: read them less often, and warn about them."""

import logging
import time
from collections.abc import Mapping

from msgspec import Struct

from driftline.collector.tree.change_queue import ChangeQueue
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker
from driftline.schemas.history import Commit
from driftline.schemas.keys import CONTENT, KeyPath, show_path
from driftline.system.decoding import MAX_TEXT_BYTES

log = logging.getLogger(__name__)

#: A smaller file is so cheap to read that it is never throttled.
_MIN_SIZE = 32 << 10
#: A file is busy after this many changes in one streak.
_BUSY_AFTER = 5
#: A streak ends when the file stays unchanged for this many seconds beyond its pause.
_QUIET_SECONDS = 10.0
#: A file with fields keeps the texts of this many versions of a streak.
_MAX_EDITS = 20
_FIRST_PAUSE, _MAX_PAUSE = 1.0, 60.0
_MAX_HINTS = 10


class _Streak(Struct):
    """Changes to one file that followed each other closely."""

    last_at: float = 0.0
    count: int = 0
    #: Seconds to wait between two reads of the file. Zero until it counts as busy.
    pause: float = 0.0
    #: The checksums of the versions whose texts are still kept.
    checksums: list[str] = []

    def extend(self, checksum: str | None) -> None:
        self.last_at = time.monotonic()
        self.count += 1
        if self.count >= _BUSY_AFTER:
            self.pause = min(4 * self.pause or _FIRST_PAUSE, _MAX_PAUSE)
        if checksum:
            self.checksums.append(checksum)


class BusyFiles:
    def __init__(self, tracker: Tracker, live: LiveStatus, changes: ChangeQueue) -> None:
        self._tracker, self._live, self._changes = tracker, live, changes
        self._streaks: dict[KeyPath, _Streak] = {}

    def count_changes(self, sizes: Mapping[KeyPath, int], commit: Commit) -> None:
        """Count a commit's changes to the files that were just read, and throttle the files that are busy."""
        for path, size in sizes.items():
            key = self._tracker.view.layout.key_at(path)
            if size >= _MIN_SIZE and (change := commit.actual.get(key.resource)):
                streak = self._streaks.setdefault(path, _Streak())
                streak.extend(change.after.get(CONTENT))
                if streak.pause:
                    self._changes.slow(path, streak.pause)
                    self._drop_older_texts(path, streak)
                if streak.count == _BUSY_AFTER:
                    log.warning("%s", _hint(path), extra={"target": self._tracker.view.name})
                    self._show_hints()

    def _drop_older_texts(self, path: KeyPath, streak: _Streak) -> None:
        """Keep only the text of a busy file's latest version. The history keeps the checksum of every version."""
        if not streak.checksums:
            return
        texts = self._tracker.setup.texts
        # A tool that edits a large config line by line makes a short streak, and each of its steps is history.
        if streak.count <= _MAX_EDITS and texts.may_have_fields(path, streak.checksums[-1], MAX_TEXT_BYTES):
            streak.checksums = []
            return
        *older, latest = streak.checksums
        streak.checksums = [latest]
        recorded = self._tracker.view.record.get(path, {}).get(CONTENT, latest)
        for checksum in older:
            texts.drop(path, checksum, unless=(latest, recorded))

    def forget_quiet(self) -> None:
        """Stop throttling the files that have stopped changing."""
        now = time.monotonic()
        for path, streak in list(self._streaks.items()):
            if now - streak.last_at > streak.pause + _QUIET_SECONDS:
                del self._streaks[path]
                self._changes.slow(path, None)
                self._show_hints()

    def _show_hints(self) -> None:
        busy = [path for path, streak in self._streaks.items() if streak.pause]
        self._live.set_hints(map(_hint, busy[:_MAX_HINTS]))


def _hint(path: KeyPath) -> str:
    return (
        f"{show_path(path)} changes all the time, so it may be read only once a minute until that stops. "
        "If it is a log, add it to `ignore`"
    )
