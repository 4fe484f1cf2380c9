"""What a way of getting a document is."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from driftline.collector.watcher import Notify, Watcher


class Fetched(NamedTuple):
    """One document, as it came."""

    name: str
    data: bytes
    changed_at: int | None = None
    #: Why the command that printed it counts as failed.
    failure: str | None = None


class Transport(Protocol):
    def fetch(self, interrupt: Callable[[int], None] | None) -> list[Fetched]:
        """The documents as they are now; none if they only come unasked. Raises Unreadable."""

    def watchers(self, notify: Notify) -> list[Watcher]: ...
