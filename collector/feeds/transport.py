"""The `Transport` protocol: a way to get another tool's document."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from driftline.collector.watcher import Notify, Watcher


class Fetched(NamedTuple):
    """The raw bytes of one document."""

    name: str
    data: bytes
    changed_at: int | None = None
    #: Why the command that printed it counts as failed.
    failure: str | None = None


class Transport(Protocol):
    def fetch(self, interrupt: Callable[[int], None] | None) -> list[Fetched]:
        """The current documents, or none for a target that `ingest` feeds. Raises Unreadable."""

    def watchers(self, notify: Notify) -> list[Watcher]: ...
