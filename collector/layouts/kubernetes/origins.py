"""Tell what the API server filled in from what a person added, by managedFields and the last-applied annotation."""

from driftline.collector.layouts.base import preset_data
from driftline.schemas.keys import BRACKET, Key, KeyPath, bare_name
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.observation import Verdict
from driftline.schemas.rules import Rules
from driftline.schemas.values import Node, by_key, decode

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_CLIENT_SIDE_APPLY = "kubectl-client-side-apply"


class Origins:
    def __init__(self, identity: KeyPath, found: dict[str, Node], rules: Rules, has_selecting_service: bool) -> None:
        self._identity = identity
        self._object = found
        self._rules = rules
        self._has_selecting_service = has_selecting_service
        self._managed = [
            e for e in as_maps(dig(found, "metadata", "managedFields")) if e.get("subresource") != "status"
        ]
        self._last_applied = decode(as_text(dig(found, "metadata", "annotations", LAST_APPLIED)))

    def verdict(self, attribute: KeyPath) -> Verdict:
        return Verdict(False, self._by_server(attribute) if attribute else self._made_by_server() or None)

    def _made_by_server(self) -> bool:
        preset, labels = preset_data(__package__), as_map(dig(self._object, "metadata", "labels"))
        managers = {as_text(entry.get("manager")) for entry in self._managed}
        return (
            self._has_selecting_service
            or f"{self._identity[0]}/{self._identity[-1]}" in preset["generated_objects"]
            or self._object.get("type") in preset["generated_secret_types"]
            or not labels.keys().isdisjoint(preset["generated_labels"])
            or (bool(managers) and managers <= set(preset["server_managers"]))
        )

    def _by_server(self, attribute: KeyPath) -> bool | None:
        """Whether the server set an attribute. None without evidence, which leaves it to the preset's list."""
        if self._find(self._last_applied, attribute) is not None:
            return False
        owners = {
            as_text(e.get("manager"))
            for e in self._managed
            if self._find(e.get("fieldsV1"), attribute, True) is not None
        }
        filled_in = set(preset_data(__package__)["server_managers"])
        if isinstance(self._last_applied, dict):
            filled_in.add(_CLIENT_SIDE_APPLY)
        if owners:
            # A client-side apply also owns what the server defaulted during it. The annotation shows what it sent.
            return owners <= filled_in or self._is_pull_policy_of_latest(attribute)
        # A custom kind takes its defaults from its own schema, which the preset cannot know. No one owns those.
        is_field = attribute[0] != "metadata" and not any(name.startswith(BRACKET) for name in attribute)
        within_owned_value = any(self._find(e.get("fieldsV1"), attribute[:-1], True) == {} for e in self._managed)
        if "." in self._identity[0] and self._managed and is_field and not within_owned_value:
            return True
        return self._is_pull_policy_of_latest(attribute)

    def _is_pull_policy_of_latest(self, attribute: KeyPath) -> bool | None:
        """The one default that depends on another field."""
        container = as_map(self._find(self._object, attribute[:-1])) if attribute[-1] == "imagePullPolicy" else {}
        tag = as_text(container.get("image")).rpartition("/")[2].partition(":")[2]
        return (container.get("imagePullPolicy") == "Always" and tag in ("", "latest")) or None

    def _find(self, node: Node, attribute: KeyPath, managed: bool = False) -> Node:
        """Follow a finding's path through an object, or through a manager's set of fields."""
        for length, segment in enumerate(attribute):
            name = bare_name(segment)
            if not name.startswith(BRACKET):
                node = as_map(node).get(f"f:{name}" if managed else name)
            elif name[1:].isdigit() and isinstance(node, list):
                node = node[int(name[1:])] if int(name[1:]) < len(node) else None
            else:
                node = self._element(node, attribute[:length], segment, managed)
        return node

    def _element(self, node: Node, path: KeyPath, segment: str, managed: bool) -> Node:
        list_key = self._rules.settings(Key(self._identity, path)).list_key or "name"
        if managed:
            pairs = [(decode(key[2:]), member) for key, member in as_map(node).items() if key.startswith("k:")]
        else:
            pairs = [({"protocol": "TCP", **element}, element) for element in as_maps(node)]
        return next((member for key, member in pairs if segment in (by_key([key], list_key) or ())), None)
