"""Read manifests and the output of `kubectl get`."""

from collections.abc import Collection, Mapping
from functools import partial

from driftline.collector.feeds.unpacking import Text
from driftline.collector.layouts.base import preset_data
from driftline.collector.layouts.feed_source import Feed, FeedSource
from driftline.collector.layouts.kubernetes.config_maps import keep_texts
from driftline.collector.layouts.kubernetes.documents import Object, objects_in
from driftline.collector.layouts.kubernetes.items import object_items
from driftline.collector.layouts.kubernetes.options import KubernetesOptions
from driftline.collector.layouts.kubernetes.origins import Origins
from driftline.collector.layouts.kubernetes.related import RelatedObjects
from driftline.collector.setup import Setup
from driftline.collector.source import Prior
from driftline.collector.writers import NamedWriter
from driftline.schemas.actors import Actor
from driftline.schemas.defaults import Defaults
from driftline.schemas.errors import Unreadable
from driftline.schemas.keys import Key, KeyPath, printable, show_path
from driftline.schemas.nodes import as_maps, as_text, dig
from driftline.schemas.observation import Reading, Sides, Verdict
from driftline.schemas.values import Items


class KubernetesSource(FeedSource):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._default_namespace = KubernetesOptions.of(setup.target).namespace or "default"
        self._preset = preset_data(__package__)
        self._preset_defaults = Defaults(setup.preset_defaults)
        self._manifests: dict[KeyPath, Object] = {}
        self._cluster_kinds = set(self._preset["cluster_kinds"])
        self._record_built_for: set[str] = set()
        self._origins: dict[KeyPath, Origins] = {}

    def _kind(self, found: Object) -> str:
        """Another group may reuse a kind's name, so a kind that is not built in is shown with its group."""
        group, kind = as_text(found.get("apiVersion")).rpartition("/")[0], as_text(found.get("kind"))
        return kind if group in self._preset["built_in_groups"] else f"{kind}.{group}"

    def _identity(self, found: Object) -> KeyPath:
        kind, name = self._kind(found), as_text(dig(found, "metadata", "name"))
        if kind in self._cluster_kinds:
            return kind, name
        return kind, as_text(dig(found, "metadata", "namespace")) or self._default_namespace, name

    def _by_identity(self, objects: Collection[Object]) -> dict[KeyPath, Object]:
        found: dict[KeyPath, Object] = {}
        for each in objects:
            if each.get("kind") == "CustomResourceDefinition" and dig(each, "spec", "scope") == "Cluster":
                self._cluster_kinds.add(f"{dig(each, 'spec', 'names', 'kind')}.{dig(each, 'spec', 'group')}")
        for each in objects:
            if found.setdefault(identity := self._identity(each), each) != each:
                raise Unreadable(f"{show_path(identity)} is given twice, with different content")
        return found

    def _reading(self, objects: Mapping[KeyPath, Object]) -> Reading:
        return Reading(
            scopes=[()],
            resources={identity: object_items(each) for identity, each in objects.items()},
            marked={Key(identity, ("data",)) for identity in objects if _is_sealed_whole(identity)},
        )

    def _parse_record(self, texts: list[Text]) -> Reading:
        return self._declare(_objects(texts))

    def _declare(self, manifests: Collection[Object]) -> Reading:
        self._manifests, self._record_built_for = self._by_identity(manifests), set(self._cluster_kinds)
        return self._reading(self._manifests)

    def _fit_record(self, record: Reading, actual: Reading, known: Sides) -> Reading:
        """Key the manifests again once the cluster has shown that a custom kind has no namespace."""
        self._cluster_kinds.update(identity[0] for identity in known.actual if len(identity) == 2)
        if not self._manifests or self._record_built_for == self._cluster_kinds:
            return record
        return self._declare(list(self._manifests.values()))

    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        if not (listed := _objects(texts)):
            self._refuse_empty(f"{texts[0].name} is empty: it lists no object")
        unscoped = (each for each in listed if dig(each, "metadata", "uid") and not dig(each, "metadata", "namespace"))
        self._cluster_kinds.update(map(self._kind, unscoped))
        live = self._by_identity(listed)
        self._origins = {}
        actual = self._actual_of(live, RelatedObjects(self._manifests | live, {}), prior.sides.record)
        absent = {identity[0] for identity in prior.sides.record} - {identity[0] for identity in live}
        notes = [f"the dump has no {kind} at all: was that kind listed, and allowed?" for kind in sorted(absent)]
        return Feed(actual, notes=notes)

    def _actual_of(
        self, objects: Mapping[KeyPath, Object], related: RelatedObjects, record: Mapping[KeyPath, Items]
    ) -> Reading:
        """The reading of some live objects, with verdicts on them and on `record`, their part of the record."""
        manifests = {self._identity(each): each for each in self._manifests.values()}
        live = {
            identity: each
            for identity, each in objects.items()
            if identity in manifests or identity in record or not self._is_skipped(each)
        }
        actual = self._reading(live)
        for identity, items in record.items():
            actual.verdicts[identity] = partial(_verdict_on_missing, items)
        for identity, each in live.items():
            origins = self._origins[identity] = Origins(identity, each, self.setup, self._preset_defaults, related)
            actual.verdicts[identity] = origins.verdict
            declared = manifests.get(identity, {})
            if identity[0] in related.converted and declared.get("apiVersion") not in (None, each.get("apiVersion")):
                actual.blind[identity] = f"it is listed as {each.get('apiVersion')}: list the version that is declared"
            if identity[0] == "ConfigMap":
                recorded = object_items(declared) if declared else record.get(identity, {})
                keep_texts(self.setup, identity, actual.resources[identity], recorded)
                keep_texts(self.setup, identity, recorded, actual.resources[identity])
        return actual

    def _is_skipped(self, found: Object) -> bool:
        """Whether an undeclared object belongs to a controller. A Job made by hand from a CronJob does not."""
        if dig(found, "metadata", "annotations", "cronjob.kubernetes.io/instantiate") == "manual":
            return False
        is_owned = any(each.get("controller") == "true" for each in as_maps(dig(found, "metadata", "ownerReferences")))
        return is_owned or found.get("kind") in self._preset["skipped_kinds"]

    def _last_write(self, key: Key) -> Object | None:
        origins = self._origins.get(key.resource)
        return origins.last_write(key.attribute) if origins else None

    def writer_of(self, key: Key) -> NamedWriter | None:
        manager = printable(as_text(dig(self._last_write(key), "manager")))
        return NamedWriter(Actor(manager=manager)) if manager else None


def _objects(texts: list[Text]) -> list[Object]:
    return [each for text in texts for each in text.parse(lambda t: list(objects_in(t)))]


def _verdict_on_missing(declared: Items, attribute: KeyPath) -> Verdict:
    """A Job with a time to live, and a hook, delete themselves."""
    hooks = (("metadata", "annotations", name) for name in preset_data(__package__)["hook_annotations"])
    deletes_itself = ("spec", "ttlSecondsAfterFinished") in declared or any(hook in declared for hook in hooks)
    return Verdict(False, is_managed_elsewhere=deletes_itself)


def _is_sealed_whole(identity: KeyPath) -> bool:
    """Whether only a digest of an object's data is kept: for Secrets, and for each namespace's copy of the CA."""
    return identity[0] == "Secret" or (identity[0], identity[-1]) == ("ConfigMap", "kube-root-ca.crt")
