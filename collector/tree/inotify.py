"""Turn inotify events into notices, and know when they can no longer be trusted."""

import errno
import logging
import os
import time
from collections.abc import Collection
from contextlib import suppress

from watchdog import events
from watchdog.observers.api import BaseObserver
from watchdog.observers.inotify import InotifyObserver
from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

from driftline.collector.watcher import ChangeNotice, Notify
from driftline.schemas.errors import reason
from driftline.schemas.keys import KeyPath, prefixes
from driftline.system.mounts import identity_of

# A move out of the tree holds back every later event for this long. The default is half a second.
InotifyMoveEventGrouper.delay = 0.01

# Without a filter, each read of a file would be an event too.
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.DirAttribEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
    events.FileAttribEvent,
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
]
#: For so many seconds after a new folder vanished before it could be watched, any moved folder may be that one.
_UNWATCHED_FOLDER_WINDOW = 5.0
_LIMIT_REACHED = "the inotify watch limit is reached: raise fs.inotify.max_user_watches"
_LIBRARY_LOG = logging.getLogger("watchdog")
_LIBRARY_LOG.propagate = False
_LIBRARY_LOG.setLevel(logging.WARNING)
_LIBRARY_LOG.addHandler(logging.NullHandler())


class InotifyWatcher(events.FileSystemEventHandler):
    """One watchdog Observer on one root. It is never repaired: if `in_doubt`, the caller replaces it and rescans."""

    def __init__(self, root: str, notify: Notify, excluded: Collection[KeyPath]) -> None:
        self._root = root
        self._notify = notify
        self._excluded = frozenset(excluded)
        self._identity = identity_of(root)
        self._top = os.path.join(os.path.realpath(root), "")
        self._doubted = False
        self._new_folder_vanished_at = -_UNWATCHED_FOLDER_WINDOW
        self._observer: BaseObserver | None = None
        self._limit_log = _LimitLog(self)
        #: Why events do not cover the tree.
        self.failure: str | None = None
        self._start()

    def _start(self) -> None:
        self._observer = InotifyObserver()
        _LIBRARY_LOG.addHandler(self._limit_log)
        try:
            self._observer.schedule(self, os.path.realpath(self._root), recursive=True, event_filter=_EVENTS)
            self._observer.start()
        except OSError as error:
            self.failure = _LIMIT_REACHED if error.errno == errno.ENOSPC else reason(error)
        except RecursionError:
            self.failure = "the tree is too deep to watch"
        if self.failure:
            self.stop()

    def poll(self) -> None:
        """A poll has nothing to do: the notices come from the Observer's own thread."""

    def stop(self) -> None:
        _LIBRARY_LOG.removeHandler(self._limit_log)
        observer, self._observer = self._observer, None
        if observer is not None:
            observer.stop()
            with suppress(RuntimeError):  # It never started.
                observer.join()

    def in_doubt(self) -> bool:
        """Whether events were lost, or the root is no longer the tree that is watched."""
        if self._doubted or identity_of(self._root) != self._identity:
            return True
        observer = self._observer
        return observer is not None and not all(thread.is_alive() for thread in (observer, *observer.emitters))

    def dispatch(self, event: events.FileSystemEvent) -> None:
        source = os.fsdecode(event.src_path)
        is_folder_gone = isinstance(event, events.DirDeletedEvent | events.DirMovedEvent) and not event.is_synthetic
        # After RENAME_EXCHANGE a folder is reported gone although it exists, and is then no longer watched.
        if isinstance(event, events.EventsLostEvent) or (is_folder_gone and os.path.isdir(source)):
            self._doubted = True
        # A watch is added by path, so a new folder that was moved before that is left without one.
        if isinstance(event, events.DirCreatedEvent) and not os.path.isdir(source):
            self._new_folder_vanished_at = time.monotonic()
        elif (
            isinstance(event, events.DirMovedEvent)
            and time.monotonic() - self._new_folder_vanished_at < _UNWATCHED_FOLDER_WINDOW
        ):
            self._doubted = True
        if event.is_synthetic:
            return  # The event of the folder above covers it.
        for place in filter(None, (source, os.fsdecode(event.dest_path))):
            path = tuple(place[len(self._top) :].split("/")) if len(place) > len(self._top) else ()
            if not self._excluded or self._excluded.isdisjoint(prefixes(path)):
                self._notify(ChangeNotice(path))

    def note_unwatched(self, path: bytes) -> None:
        if os.fsdecode(path).startswith(self._top):
            self.failure = _LIMIT_REACHED


class _LimitLog(logging.Handler):
    """Catches watchdog's log line on a new folder that it cannot watch, which it reports in no other way."""

    def __init__(self, watch: InotifyWatcher) -> None:
        super().__init__()
        self._watch = watch

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Unable to") and isinstance(record.args, tuple):
            path = record.args[0]
            if isinstance(path, bytes):
                self._watch.note_unwatched(path + b"/")
