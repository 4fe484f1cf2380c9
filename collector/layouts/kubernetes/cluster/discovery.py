"""Ask the server which kinds it has, where it lists them, and what their schemas are."""

from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

from driftline.collector.layouts.kubernetes.cluster.client import Client, Refused
from driftline.collector.layouts.kubernetes.cluster.mirror import Mirrored
from driftline.schemas.errors import Unreadable
from driftline.schemas.keys import printable
from driftline.schemas.nodes import as_map, as_maps, as_text, dig
from driftline.schemas.values import Node


class Served(NamedTuple):
    plural: str
    is_namespaced: bool


class Discovery:
    """Any thread may ask. Only answers are remembered, so a kind that is installed later is found."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._served: dict[tuple[str, str], Served] = {}
        #: The schemas of custom kinds, by apiVersion and kind.
        self.schemas: dict[tuple[str, str], Node] = {}

    def served(self, api_version: str, kind: str) -> Served:
        """Raises Unreadable."""
        if (api_version, kind) not in self._served:
            try:
                listed = self._client.get(group_path(api_version), {})
            except Refused as refusal:
                if refusal.status != HTTPStatus.NOT_FOUND:
                    raise
                listed = {}
            for each in as_maps(listed.get("resources")):
                if "/" not in (plural := as_text(each.get("name"))):
                    self._served[api_version, as_text(each.get("kind"))] = Served(
                        plural, each.get("namespaced") == "true"
                    )
        if (api_version, kind) not in self._served:
            raise Unreadable(f"the cluster has no {printable(kind)} in {printable(api_version)}")
        return self._served[api_version, kind]

    def path_of(self, subject: Mirrored) -> str:
        """Where a mirror's objects are listed."""
        served = self.served(subject.api_version, subject.kind)
        if served.is_namespaced != (subject.namespace is not None):
            raise Unreadable("whether this kind has a namespace is not known yet")
        if "." in subject.scope[0] and (subject.api_version, subject.kind) not in self.schemas:
            self._learn_schemas(subject.api_version)
        inside = f"/namespaces/{quote(subject.namespace, safe='')}" if subject.namespace else ""
        return f"{group_path(subject.api_version)}{inside}/{served.plural}"

    def _learn_schemas(self, api_version: str) -> None:
        """Every account may read these, unlike the CRDs themselves. Without one, managedFields has to do."""
        with suppress(Refused):
            document = self._client.get(f"/openapi/v3{group_path(api_version)}", {})
            for schema in as_map(dig(document, "components", "schemas")).values():
                for each in as_maps(dig(schema, "x-kubernetes-group-version-kind")):
                    self.schemas[f"{each.get('group')}/{each.get('version')}", as_text(each.get("kind"))] = schema


def group_path(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"
