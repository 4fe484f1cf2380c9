"""Read manifests and the output of `kubectl get`."""

import base64
from collections.abc import Collection, Iterator

from driftline.collector.feeds.unpacking import Text
from driftline.collector.formats import json, yaml
from driftline.collector.layouts.base import preset_data
from driftline.collector.layouts.feed_source import Feed, FeedSource
from driftline.collector.layouts.kubernetes.origins import LAST_APPLIED, Origins
from driftline.collector.setup import Setup
from driftline.collector.source import Prior
from driftline.schemas.errors import ParseError, Unreadable
from driftline.schemas.keys import Key, KeyPath, show_path
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.observation import Reading, Sides
from driftline.schemas.values import Items, Node, leaves

Object = dict[str, Node]

_KEPT_METADATA = ("name", "labels", "annotations", "finalizers")


class KubernetesSource(FeedSource):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._preset = preset_data(__package__)
        self._manifests: list[Object] = []
        self._cluster_kinds = set(self._preset["cluster_kinds"])
        self._record_built_for: set[str] = set()

    def _kind(self, found: Object) -> str:
        """Another group may reuse a kind's name, so a kind that is not built in is shown with its group."""
        group, kind = as_text(found.get("apiVersion")).rpartition("/")[0], as_text(found.get("kind"))
        return kind if group in self._preset["built_in_groups"] else f"{kind}.{group}"

    def _identity(self, found: Object) -> KeyPath:
        kind, name = self._kind(found), as_text(dig(found, "metadata", "name"))
        if kind in self._cluster_kinds:
            return kind, name
        return kind, as_text(dig(found, "metadata", "namespace")) or self.setup.target.namespace or "default", name

    def _by_identity(self, objects: list[Object]) -> dict[KeyPath, Object]:
        found: dict[KeyPath, Object] = {}
        for each in objects:
            if each.get("kind") == "CustomResourceDefinition" and dig(each, "spec", "scope") == "Cluster":
                self._cluster_kinds.add(f"{dig(each, 'spec', 'names', 'kind')}.{dig(each, 'spec', 'group')}")
        for each in objects:
            if found.setdefault(identity := self._identity(each), each) != each:
                raise Unreadable(f"{show_path(identity)} is given twice, with different content")
        return found

    def _reading(self, objects: dict[KeyPath, Object]) -> Reading:
        return Reading(
            scopes=[()],
            resources={identity: self._items(each) for identity, each in objects.items()},
            marked={Key(identity, ("data",)) for identity in objects if identity[0] == "Secret"},
        )

    def _items(self, found: Object) -> Items:
        body = {
            name: part for name, part in found.items() if name not in ("apiVersion", "kind", "status", "stringData")
        }
        metadata = {name: part for name, part in as_map(found.get("metadata")).items() if name in _KEPT_METADATA}
        # These hold a copy of the whole object, secrets included, or only the server's bookkeeping.
        dropped = (LAST_APPLIED, *self._preset["dropped_annotations"])
        metadata["annotations"] = {
            n: v for n, v in as_map(metadata.get("annotations")).items() if n not in dropped
        } or None
        body["metadata"] = metadata
        if plain := as_map(found.get("stringData")):
            encoded: Object = {
                name: base64.b64encode(as_text(value).encode()).decode() for name, value in plain.items()
            }
            body["data"] = as_map(body.get("data")) | encoded
        if found.get("kind") == "Secret":
            body["data"] = {
                name: "".join(as_text(value).split()) for name, value in as_map(body.get("data")).items()
            } or None
        return dict(leaves(_completed(body, "", found.get("kind") == "Service")))

    def _parse_record(self, texts: list[Text]) -> Reading:
        manifests = [each for text in texts for each in text.parse(lambda t: list(_objects(t)))]
        reading = self._reading(self._by_identity(manifests))
        self._manifests, self._record_built_for = manifests, set(self._cluster_kinds)
        return reading

    def _fit_record(self, record: Reading, actual: Reading, known: Sides) -> Reading:
        """Key the manifests again once the cluster has shown that a custom kind has no namespace."""
        self._cluster_kinds.update(identity[0] for identity in known.actual if len(identity) == 2)
        if not self._manifests or self._record_built_for == self._cluster_kinds:
            return record
        self._record_built_for = set(self._cluster_kinds)
        return self._reading(self._by_identity(self._manifests))

    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        listed = [each for text in texts for each in text.parse(lambda t: list(_objects(t)))]
        if not listed:
            self._refuse_empty(f"{texts[0].name} is empty: it lists no object")
        unscoped = (each for each in listed if dig(each, "metadata", "uid") and not dig(each, "metadata", "namespace"))
        self._cluster_kinds.update(map(self._kind, unscoped))
        declared: Collection[KeyPath] = {*prior.sides.record, *map(self._identity, self._manifests)}
        live = {
            identity: each
            for identity, each in self._by_identity(listed).items()
            if identity in declared or not (_has_controller(each) or each.get("kind") in self._preset["skipped_kinds"])
        }
        actual = self._reading(live)
        for identity, each in live.items():
            service = live.get(("Service", *identity[1:])) if identity[0] == "Endpoints" else None
            actual.verdicts[identity] = Origins(
                identity, each, self.setup.rules, bool(dig(service, "spec", "selector"))
            ).verdict
        return Feed(actual)


def _objects(text: str) -> Iterator[Object]:
    stack = [json.load(text)] if text.lstrip().startswith(("{", "[")) else yaml.load_all(text)
    while stack:
        node = stack.pop(0)
        found = as_map(node)
        if isinstance(node, list):
            stack[:0] = node
        elif as_text(found.get("kind")).endswith("List") and "items" in found:
            # The API leaves the kind out of the items of a typed list.
            implied = {"apiVersion": found.get("apiVersion"), "kind": as_text(found["kind"]).removesuffix("List")}
            stack[:0] = (implied | item for item in as_maps(found["items"]))
            if dig(found, "metadata", "continue"):
                raise ParseError("this is only one page of a list")
        elif "items" in found and "kind" not in found:
            raise ParseError("the list is cut short: it has no `kind` after its items")
        elif found.get("kind") == "Status":
            raise ParseError(f"the API server answered with an error ({as_text(found.get('reason'))[:40]})")
        elif (
            as_text(found.get("apiVersion")) and as_text(found.get("kind")) and as_text(dig(found, "metadata", "name"))
        ):
            yield found
        elif found.get("kind") != "Kustomization" and not dig(found, "metadata", "generateName"):
            raise ParseError("not recognised as a Kubernetes object: it needs apiVersion, kind and metadata.name")


def _has_controller(found: Object) -> bool:
    return any(owner.get("controller") == "true" for owner in as_maps(dig(found, "metadata", "ownerReferences")))


def _completed(node: Node, name: str, is_service: bool) -> Node:
    """An object without nulls, and with the parts of a port that the server derives and that tell ports apart."""
    if isinstance(node, list):
        return [_completed(element, name, is_service) for element in node]
    if not isinstance(node, dict):
        return node
    members = {key: _completed(member, key, is_service) for key, member in node.items() if member is not None}
    if name == "env" and members.get("value") == "":
        del members["value"]  # The server leaves it out.
    if name == "ports" and members.keys() & {"port", "containerPort"}:
        members.setdefault("protocol", "TCP")
        if is_service:
            members.setdefault("targetPort", members.get("port"))
    return members
