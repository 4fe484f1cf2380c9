"""The defaults that the server works out from other fields or from a schema, which no list of values can give."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from driftline.collector.layouts.kubernetes.documents import Object
from driftline.collector.layouts.kubernetes.related import RelatedObjects
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.values import Node, leaves

_TOKEN_VOLUME = "kube-api-access-"
_NODE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Undeclared(NamedTuple):
    """A part of a live object that the record does not declare."""

    identity: KeyPath
    whole: Object
    #: The names that lead to it, with `*` for an element of a list.
    names: tuple[str, ...]
    #: The part itself, then its parent, and so on up to the object.
    nodes: Sequence[Node]

    @property
    def value(self) -> Node:
        return self.nodes[0]

    def ancestor(self, depth: int) -> Object:
        """The map that holds the part, `depth` levels below the object's top."""
        return as_map(self.nodes[len(self.names) - depth])

    def elements(self) -> list[Object]:
        """The part's elements if it is a list, or else the part itself."""
        return as_maps(self.value if isinstance(self.value, list) else [self.value])


def is_derived(part: Undeclared, related: RelatedObjects) -> bool:
    if part.names[-1] == "imagePullPolicy":
        tag = as_text(dig(part.nodes[1], "image")).rpartition("/")[2].partition(":")[2]
        return part.value == "Always" and tag in ("", "latest")
    if schema := related.schema_of(part.whole):
        return _is_schemas_default(part, schema)
    if part.identity[0] == "Pod":
        return _is_added_by_admission(part, related)
    return _BY_KIND.get(part.identity[0], lambda part: False)(part)


def _is_schemas_default(part: Undeclared, schema: Node) -> bool:
    """A default may be given for the part itself, or for a map that holds it."""
    default = None
    for name in part.names:
        schema = (
            dig(schema, "items")
            if name == "*"
            else dig(schema, "properties", name) or dig(schema, "additionalProperties")
        )
        default = dig(default, name) or dig(schema, "default")
    return default is not None and _with_defaults(default, schema) == part.value


def _with_defaults(node: Node, schema: Node) -> Node:
    if isinstance(node, list):
        return [_with_defaults(element, dig(schema, "items")) for element in node]
    if not isinstance(node, dict):
        return node
    properties = as_map(dig(schema, "properties"))
    given = {name: dig(each, "default") for name, each in properties.items() if dig(each, "default") is not None} | node
    return {name: _with_defaults(member, properties.get(name)) for name, member in given.items()}


def _is_added_by_admission(part: Undeclared, related: RelatedObjects) -> bool:
    """Whether an admission controller added the part to a Pod."""
    name = next((name for name in reversed(part.names) if name != "*"), "")
    if name in ("volumes", "volumeMounts"):
        return all(as_text(each.get("name")).startswith(_TOKEN_VOLUME) for each in part.elements())
    if name == "tolerations":
        return all(
            each.get("key") in _NODE_TAINTS and each.get("tolerationSeconds") == "300" for each in part.elements()
        )
    if name == "imagePullSecrets":
        return part.value == related.pull_secrets_of(part.identity, part.whole)
    if name == "hostPort":
        return dig(part.whole, "spec", "hostNetwork") == "true" and part.value == dig(part.nodes[1], "containerPort")
    if part.names[3:4] != ("resources",):
        return False
    container = part.ancestor(3)
    annotation = as_text(dig(part.whole, "metadata", "annotations", "kubernetes.io/limit-ranger"))
    limited = {
        (f"{kind}s", resource)
        for resources, kind, owner in re.findall(
            r"(?:: |; )([^;:]+) (request|limit) for (?:init )?container ([^\s;]+)", annotation
        )
        for resource in resources.split(", ")
        if owner == container.get("name")
    }
    return all(
        path in limited or (path[0] == "requests" and value == dig(container, "resources", "limits", *path[1:]))
        for path, value in leaves(part.value, part.names[4:])
    )


def _is_limit_range_default(part: Undeclared) -> bool:
    """A missing default is the maximum, and a missing request is the default, or else the minimum."""
    if part.names[3:4] not in (("default",), ("defaultRequest",)):
        return False
    limit = part.ancestor(3)
    origins = {"default": ("max",), "defaultRequest": ("default", "min")}
    return all(
        value in (dig(limit, origin, *path[1:]) for origin in origins[path[0]])
        for path, value in leaves(part.value, part.names[3:])
    )


def _is_network_policy_default(part: Undeclared) -> bool:
    types = ["Ingress", "Egress"] if dig(part.whole, "spec", "egress") else ["Ingress"]
    return part.names == ("spec", "policyTypes") and part.value == types


def _is_from_template(part: Undeclared) -> bool:
    """An object with no labels or selector of its own gets the labels of its pods."""
    is_label = part.names[:2] in (("metadata", "labels"), ("spec", "selector"))
    return is_label and part.value == dig(part.whole, "spec", "template", "metadata", "labels", part.names[-1])


def _is_bound_claim(part: Undeclared) -> bool:
    annotation = dig(part.whole, "metadata", "annotations", "pv.kubernetes.io/bound-by-controller")
    return part.names[:2] == ("spec", "claimRef") and annotation == "yes"


def _is_issued_token(part: Undeclared) -> bool:
    is_token = part.whole.get("type") == "kubernetes.io/service-account-token"
    return is_token and part.names in (("data", "token"), ("data", "ca.crt"), ("data", "namespace"))


_BY_KIND: dict[str, Callable[[Undeclared], bool]] = {
    "Job": _is_from_template,
    "LimitRange": _is_limit_range_default,
    "NetworkPolicy": _is_network_policy_default,
    "PersistentVolume": _is_bound_claim,
    "ReplicationController": _is_from_template,
    "Secret": _is_issued_token,
}
