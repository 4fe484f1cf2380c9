"""Ask the server which kinds it has, where it lists them, and what their schemas are."""

from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

from driftline.collector.layouts.kubernetes.cluster.client import Client, Refused
from driftline.collector.layouts.kubernetes.cluster.mirror import ObjectCollection
from driftline.schemas.errors import Unreadable
from driftline.schemas.keys import printable
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.values import Node


class ApiResource(NamedTuple):
    plural: str
    is_namespaced: bool


class Discovery:
    """Caches what the server has, and not what it lacks, so a kind that is installed later is found. Thread-safe."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._resources: dict[tuple[str, str], ApiResource] = {}
        #: The schemas of custom kinds, by apiVersion and kind.
        self.schemas: dict[tuple[str, str], Node] = {}

    def resource_of(self, api_version: str, kind: str) -> ApiResource:
        """How the server lists a kind. Raises Unreadable if it has no such kind."""
        if (api_version, kind) not in self._resources:
            try:
                listed = self._client.get(group_path(api_version), {})
            except Refused as refusal:
                if refusal.status != HTTPStatus.NOT_FOUND:
                    raise
                listed = {}
            for each in as_maps(listed.get("resources")):
                if "/" not in (plural := as_text(each.get("name"))):
                    self._resources[api_version, as_text(each.get("kind"))] = ApiResource(
                        plural, each.get("namespaced") == "true"
                    )
        if (api_version, kind) not in self._resources:
            raise Unreadable(f"the cluster has no {printable(kind)} in {printable(api_version)}")
        return self._resources[api_version, kind]

    def path_of(self, collection: ObjectCollection) -> str:
        """Where a mirror's objects are listed."""
        resource = self.resource_of(collection.api_version, collection.kind)
        if resource.is_namespaced != (collection.namespace is not None):
            raise Unreadable("whether this kind has a namespace is not known yet")
        if "." in collection.scope[0] and (collection.api_version, collection.kind) not in self.schemas:
            self._learn_schemas(collection.api_version)
        inside = f"/namespaces/{quote(collection.namespace, safe='')}" if collection.namespace else ""
        return f"{group_path(collection.api_version)}{inside}/{resource.plural}"

    def _learn_schemas(self, api_version: str) -> None:
        """Fetch a group's OpenAPI schemas: unlike CRDs, any account may read them. If that fails, do without."""
        with suppress(Refused):
            document = self._client.get(f"/openapi/v3{group_path(api_version)}", {})
            for schema in as_map(dig(document, "components", "schemas")).values():
                for each in as_maps(dig(schema, "x-kubernetes-group-version-kind")):
                    self.schemas[f"{each.get('group')}/{each.get('version')}", as_text(each.get("kind"))] = schema


def group_path(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"
