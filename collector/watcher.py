"""Watchers: they tell the daemon that a source may have changed."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from driftline.schemas.history import SnapshotCause
from driftline.schemas.keys import KeyPath


class ChangeNotice(NamedTuple):
    """A hint that something within a path has changed. The empty path is everything."""

    path: KeyPath = ()
    trigger: SnapshotCause = "event"


Notify = Callable[[ChangeNotice], None]


class Watcher(Protocol):
    """Emits notices: from a thread of its own, or when it is polled."""

    #: Why its notices do not cover the source.
    failure: str | None

    def poll(self) -> None: ...

    def in_doubt(self) -> bool:
        """Whether notices may have been lost. It must then be replaced, and the whole source read again."""

    def stop(self) -> None: ...


class Poller:
    """A watcher that emits one notice whenever a poll finds it due."""

    failure: str | None = None

    def __init__(self, is_due: Callable[[], bool], notice: ChangeNotice, notify: Notify) -> None:
        self._is_due = is_due
        self._notice = notice
        self._notify = notify

    def poll(self) -> None:
        if self._is_due():
            self._notify(self._notice)

    def in_doubt(self) -> bool:
        return False

    def stop(self) -> None:
        """Nothing runs between polls."""
