"""A copy of the objects of one kind in one namespace, kept current by listing and watching."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

from driftline.collector.layouts.kubernetes.cluster.client import WATCH_SECONDS, Client, Refused
from driftline.collector.layouts.kubernetes.documents import Object
from driftline.collector.watcher import ChangeNotice, Notify
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.values import Node

_PAGE = "500"
#: How long to wait after each failure in a row.
_PAUSES = (0.1, 0.5, 1.0, 2.0)
#: The most versions to queue of an object that changes faster than it is compared.
_MOST_WAITING = 50


class ObjectCollection(NamedTuple):
    """The objects of one kind in one namespace: what one LIST request returns."""

    api_version: str
    kind: str
    #: None for a kind that has no namespace.
    namespace: str | None
    #: The start of the identities of its objects.
    scope: KeyPath


class Mirror:
    """A copy of one collection, filled by its own thread. A change shows in `objects` only after `advance`."""

    def __init__(self, client: Client, collection: ObjectCollection, locate: Callable[[ObjectCollection], str]) -> None:
        self.collection, self._client, self._locate = collection, client, locate
        self.objects: dict[KeyPath, Object] = {}
        #: Why the copy cannot be trusted.
        self.failure: str | None = "it has not been listed yet"
        #: Set once the first list has succeeded or failed.
        self.first_attempt_done = threading.Event()
        self._latest: dict[KeyPath, Object] = {}
        self._waiting: dict[KeyPath, deque[Object | None]] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._end_watch: Callable[[], None] | None = None
        self._version: str | None = None
        self._notify: Notify | None = None
        #: How many tries in a row have failed.
        self._failures = 0

    def start(self, notify: Notify | None) -> None:
        """Without `notify` it is listed once, and not watched."""
        self._notify = notify
        threading.Thread(target=self._run, name="cluster", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        if end := self._end_watch:
            with suppress(OSError, ValueError, RuntimeError):  # It has ended by itself.
                end()

    def advance(self, to_the_end: bool) -> list[KeyPath]:
        """Take the next version of each object that has changed, or its last. Returns those objects."""
        with self._lock:
            changed = list(self._waiting)
            for identity in changed:
                versions = self._waiting[identity]
                if (found := versions[-1] if to_the_end else versions.popleft()) is None:
                    self.objects.pop(identity, None)
                else:
                    self.objects[identity] = found
                if to_the_end or not versions:
                    del self._waiting[identity]
        return changed

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._follow()
            except Exception as error:
                self._fail(error)
            if self._notify is None:
                return
            self._stopping.wait(_PAUSES[min(self._failures, len(_PAUSES) - 1)])

    def _follow(self) -> None:
        path = self._locate(self.collection)
        if self._version is None or self.failure:
            self._list(path)
        if self._notify is None:
            self._set_failure(None)
        else:
            self._watch(path)
            self._failures = 0

    def _fail(self, error: Exception) -> None:
        """Report only the second failure in a row: one lost connection or one expired version is routine."""
        if isinstance(error, Refused) and error.status == HTTPStatus.GONE:
            self._version = None
        if self._failures or self.failure:
            self._set_failure(
                str(error) if isinstance(error, DriftlineError) else f"internal error: {type(error).__name__}"
            )
        self._failures += 1

    def _notify_change(self) -> None:
        if self._notify:
            self._notify(ChangeNotice(self.collection.scope))

    def _set_failure(self, failure: str | None) -> None:
        before, self.failure = self.failure, failure
        self.first_attempt_done.set()
        if failure != before:
            self._notify_change()

    def _list(self, path: str) -> None:
        """List all of it, page by page. A page that has expired begins the list anew."""
        listed: dict[KeyPath, Object] = {}
        query = {"limit": _PAGE}
        while True:
            try:
                page = self._client.get(path, query)
            except Refused as refusal:
                if refusal.status != HTTPStatus.GONE or "continue" not in query:
                    raise
                listed, query = {}, {}  # In one piece, which cannot expire.
                continue
            listed |= {self._identity(each): each for each in as_maps(page.get("items"))}
            if not (token := as_text(dig(page, "metadata", "continue"))):
                break
            query = {"limit": _PAGE, "continue": token}
        changed = [self._put(identity, listed.get(identity)) for identity in {*self._latest, *listed}]
        self._version = as_text(dig(page, "metadata", "resourceVersion"))
        if any(changed):
            self._notify_change()

    def _watch(self, path: str) -> None:
        query = {
            "watch": "true",
            "resourceVersion": self._version or "",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        for event in self._client.events(path, query, self._opened):
            found = as_map(event.get("object"))
            if event.get("type") == "ERROR":
                code = as_text(found.get("code"))
                raise Refused(int(code) if code.isdecimal() else HTTPStatus.INTERNAL_SERVER_ERROR)
            self._version, self._failures = as_text(dig(found, "metadata", "resourceVersion")), 0
            is_change = event.get("type") != "BOOKMARK"
            if is_change and self._put(self._identity(found), None if event.get("type") == "DELETED" else found):
                self._notify_change()

    def _opened(self, end: Callable[[], None]) -> None:
        self._end_watch = end
        if self.failure:
            self._failures = 0
            self._set_failure(None)
        if self._stopping.is_set():
            self.stop()

    def _identity(self, found: Object) -> KeyPath:
        return (*self.collection.scope, as_text(dig(found, "metadata", "name")))

    def _put(self, identity: KeyPath, found: Object | None) -> bool:
        """Note an object's new version; None if it is gone. Returns whether more than its status has changed."""
        before = self._latest.pop(identity, None)
        if found is not None:
            metadata = as_map(found.get("metadata")) | {"resourceVersion": None}
            kind: Object = {"apiVersion": self.collection.api_version, "kind": self.collection.kind}
            found = self._latest[identity] = found | kind | {"metadata": metadata, "status": None}
        if _without_status(before) == _without_status(found):
            return False
        with self._lock:
            self._waiting.setdefault(identity, deque(maxlen=_MOST_WAITING)).append(found)
        return True


def _without_status(found: Object | None) -> Object | None:
    """An object without the `managedFields` entries that each change of its status rewrites."""
    if found is None:
        return None
    metadata = as_map(found["metadata"])
    entries: list[Node] = [e for e in as_maps(metadata.get("managedFields")) if e.get("subresource") != "status"]
    return found | {"metadata": metadata | {"managedFields": entries}}
