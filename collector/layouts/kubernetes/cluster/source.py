"""Observe a live cluster: the kinds and the namespaces that the record names."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from driftline.collector.layouts.feed_source import parse_timestamp
from driftline.collector.layouts.kubernetes.cluster.client import Client
from driftline.collector.layouts.kubernetes.cluster.discovery import Discovery
from driftline.collector.layouts.kubernetes.cluster.mirror import Mirror, ObjectCollection
from driftline.collector.layouts.kubernetes.related import INFLUENCING_KINDS, RelatedObjects
from driftline.collector.layouts.kubernetes.source import KubernetesSource
from driftline.collector.setup import Setup
from driftline.collector.source import Prior, Request
from driftline.collector.tree.reader import Progress
from driftline.collector.watcher import ChangeNotice, Notify, Watcher
from driftline.schemas.errors import Refusal, Unreadable
from driftline.schemas.keys import Key, KeyPath, prefixes
from driftline.schemas.nodes import as_text, dig
from driftline.schemas.observation import Observation, Reading, SourceInfo
from driftline.schemas.times import seconds
from driftline.schemas.values import Items

_NOTE = "only the kinds and namespaces of the record are watched; of kinds with no namespace, only what it declares"
#: The version in which a kind is read, whichever is declared, because older ones cannot say all of it.
_VERSIONS = {"HorizontalPodAutoscaler": "autoscaling/v2"}
_RETRY_DISCOVERY = 10.0


class ClusterSource(KubernetesSource):
    """A live cluster. It is also its own `Watcher`, and is never in doubt, because a failed mirror lists again."""

    failure: str | None = None

    def __init__(self, setup: Setup, context: str) -> None:
        super().__init__(setup)
        self._client = Client(context)
        self._discovery = Discovery(self._client)
        self._mirrors: dict[ObjectCollection, Mirror] = {}
        self._notify: Notify | None = None
        #: The failure of each mirror at the last read.
        self._last_failures: dict[KeyPath, str | None] = {}
        self._due_at = 0.0

    def watchers(self, notify: Notify) -> list[Watcher]:
        self._notify = notify
        return [self]

    def poll(self) -> None:
        assert self._notify is not None
        if time.monotonic() >= self._due_at:
            self._notify(ChangeNotice(trigger="command"))
        for mirror in self._mirrors.values():
            if mirror.is_behind:
                self._notify(ChangeNotice(mirror.collection.scope))

    def in_doubt(self) -> bool:
        return False

    def stop(self) -> None:
        for mirror in self._mirrors.values():
            mirror.stop()
        self._mirrors = {}

    def _observe(self, request: Request, prior: Prior) -> Observation:
        if request.handed_in:
            raise Refusal("it reads a cluster, not a document")
        record, error = self.record.read(request.paths, None)
        is_full_read = request.everything or bool(record.scopes)
        if is_full_read:
            self._due_at = time.monotonic() + seconds(self.setup.target.every)
        if not self._manifests:
            return Observation(prior.now, info=prior.info, error=error)
        if is_full_read:
            self._learn_scopes()
            record = self._fit_record(record, Reading(), prior.sides)
            self._mirror_the_record(request.progress)
        actual = self._read(record.resources if record.scopes else prior.sides.record, is_full_read)
        return Observation(prior.now, actual, record, info=SourceInfo(heard_at=prior.now, notes=_NOTE), error=error)

    def _learn_scopes(self) -> None:
        """Ask which custom kinds have no namespace. While that is not known of one, it is asked again soon."""
        custom = {identity[0]: each for identity, each in self._manifests.items() if "." in identity[0]}
        for kind, each in custom.items():
            try:
                if not self._discovery.resource_of(as_text(each["apiVersion"]), as_text(each["kind"])).is_namespaced:
                    self._cluster_kinds.add(kind)
            except Unreadable:
                self._due_at = min(self._due_at, time.monotonic() + _RETRY_DISCOVERY)

    def _collections(self) -> set[ObjectCollection]:
        namespaces = {identity[1] for identity in self._manifests if len(identity) == 3}
        collections = set()
        for kind, each in {identity[0]: each for identity, each in self._manifests.items()}.items():
            version, name = _VERSIONS.get(kind, as_text(each["apiVersion"])), as_text(each["kind"])
            if kind in self._cluster_kinds:
                collections.add(ObjectCollection(version, name, None, (kind,)))
            else:
                collections |= {
                    ObjectCollection(version, name, namespace, (kind, namespace)) for namespace in namespaces
                }
        return collections

    def _mirror_the_record(self, progress: Progress | None) -> None:
        wanted = self._collections()
        for collection in self._mirrors.keys() - (wanted if self._notify else set()):
            self._mirrors.pop(collection).stop()
        for collection in wanted - self._mirrors.keys():
            self._mirrors[collection] = Mirror(self._client, collection, self._discovery.path_of)
            self._mirrors[collection].start(self._notify)
        for mirror in self._mirrors.values():
            while not mirror.first_attempt_done.wait(0.1):
                if progress:
                    progress(0)

    def _read(self, record: Mapping[KeyPath, Items], is_full_read: bool) -> Reading:
        """Read every mirrored object or, unless `is_full_read`, only those that have changed."""
        # Note the failures first. A mirror that recovers after this may have objects that are not taken below.
        failures = {collection.scope: mirror.failure for collection, mirror in self._mirrors.items()}
        health_changed = {scope for scope, failure in failures.items() if self._last_failures.get(scope, "") != failure}
        self._last_failures = failures
        scopes = [
            identity
            for collection, mirror in self._mirrors.items()
            for identity in mirror.advance(to_the_end=collection.scope in health_changed)
        ]
        objects = {
            identity: each
            for mirror in self._mirrors.values()
            for identity, each in mirror.objects.items()
            if len(identity) == 3 or identity in record
        }
        if is_full_read or health_changed or any(scope[0] in INFLUENCING_KINDS for scope in scopes):
            scopes = [()]
        related = RelatedObjects(self._manifests | objects, self._discovery.schemas)
        due = set(scopes)

        def is_due(identity: KeyPath) -> bool:
            return not due.isdisjoint(prefixes(identity)) and not failures.get(identity[:-1])

        live = {identity: each for identity, each in objects.items() if is_due(identity)}
        self._origins = {}
        actual = self._actual_of(live, related, {name: items for name, items in record.items() if is_due(name)})
        blind = {scope: failure for scope, failure in failures.items() if failure and () in due}
        if all(failures.values()):
            return Reading(scopes=[()], blind={(): max(map(str, failures.values()))})
        return replace(actual, scopes=scopes, blind=actual.blind | blind)

    def change_time(self, key: Key) -> int | None:
        return parse_timestamp(dig(self._last_write(key), "time"))
