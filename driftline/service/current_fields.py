"""List a target's actual state field by field, for comparing hosts. A secret or an ignored value is null."""

import msgspec

from driftline.collector.setup import Setup
from driftline.schemas.keys import CONTENT, WINNER, Key, KeyPath, show_resource, show_suffix
from driftline.schemas.observation import Resources
from driftline.schemas.values import Items, holds_secret, show

#: A file with more fields is data rather than a config, and is compared by its checksum.
_MAX_FIELDS = 2000


class CurrentFields:
    """A cache of each resource's fields, so that a file is parsed again only when it has changed."""

    def __init__(self) -> None:
        self._known: dict[KeyPath, tuple[Items, str]] = {}

    def of(self, setup: Setup, actual: Resources) -> dict[str, str]:
        """Each resource's fields, as JSON."""
        known = {}
        for resource, items in actual.items():
            earlier = self._known.get(resource)
            is_same = earlier is not None and earlier[0] == items and not setup.sealer.has_secret(resource)
            known[resource] = earlier if earlier and is_same else (items, _fields(setup, resource, items))
        self._known = known
        return {show_resource(setup.layout.style, resource): text for resource, (_, text) in known.items()}


def _fields(setup: Setup, resource: KeyPath, items: Items) -> str:
    document = setup.texts.get(resource, items[CONTENT]) if CONTENT in items else None
    is_closed = setup.sealer.is_marked(Key(resource)) and not setup.sealer.hides_only_secrets(resource)
    if document and document.fields is not None and len(document.fields) <= _MAX_FIELDS and not is_closed:
        items = dict(document.fields) | {name: value for name, value in items.items() if name != CONTENT}
    elif document and document.remainder:  # Its checksum covers lines that are not compared.
        items = items | {CONTENT: document.remainder}

    def is_left_out(name: KeyPath, value: str) -> bool:
        return holds_secret(value) or setup.rules.ignores(Key(resource, name))

    values = {
        show_suffix(setup.layout.style, name): None if is_left_out(name, value) else show(value)
        for name, value in items.items()
        if name[:1] != WINNER
    }
    return msgspec.json.encode(values, order="sorted").decode()
