"""Replace sensitive values by keyed digests, so that they can be compared but not read."""

import hmac
from collections.abc import Iterable, Mapping

from driftline.collector.formats.base import Format
from driftline.collector.formats.registry import format_for
from driftline.collector.secrets.detection import may_look_secret
from driftline.collector.secrets.names import has_secret_word
from driftline.collector.secrets.secret_values import PAIRED_FIELDS, is_secret_flag, seems_secret
from driftline.schemas.keys import (
    BRACKET,
    CONTENT,
    FILE_ATTRIBUTES,
    WINNER,
    Key,
    KeyPath,
    bare_name,
    is_field,
    position,
    prefixes,
)
from driftline.schemas.rules import Rules
from driftline.schemas.traits import LayoutTraits, Unit
from driftline.schemas.values import SEALED, Items, Node, canonical, decode, encode, holds_secret, is_sealed

_METADATA = frozenset(FILE_ATTRIBUTES) - {CONTENT}
_MOST_HARMLESS_NAMES = 10_000


class Sealer:
    """To *mark* a key is to remember that it is sensitive; to *seal* its value is to replace that by a digest.

    A marked key stays marked, in the record and in the actual state. Sealing twice gives the same as sealing once.
    """

    def __init__(self, key: bytes, layout: LayoutTraits, rules: Rules, marked: Iterable[Key] = ()) -> None:
        self._hmac = hmac.new(key, digestmod="sha256")
        self._layout = layout
        self._rules = rules
        #: The marked attributes of each resource.
        self._sensitive: dict[KeyPath, set[KeyPath]] = {}
        #: Attributes in which no word hints at a secret. Most resources repeat the same few.
        self._harmless_names: set[KeyPath] = set()
        self._newly_marked: list[Key] = []
        self._mark_count = 0
        #: Members that a record holds sealed. The other side must be too, even if its name no longer says so.
        self._sealed_members: set[tuple[Key, str]] = set()
        self._with_sealed_members: set[KeyPath] = set()
        for resource, attribute in marked:
            self._sensitive.setdefault(resource, set()).add(attribute)

    @property
    def revision(self) -> int:
        """A number that rises whenever the sealer learns of another secret."""
        return self._mark_count + len(self._sealed_members)

    def digest(self, resource: KeyPath, text: str) -> str:
        """The keyed digest of a text. The resource is part of it, so it does not show which resources share one."""
        message = "\0".join((*resource, "", text)).encode("utf-8", "surrogatepass")
        keyed = self._hmac.copy()
        keyed.update(message)
        return SEALED + keyed.hexdigest()[:32]

    def seal_value(self, resource: KeyPath, value: str) -> str:
        """A value's digest. A list is sealed element by element, so that it can still be compared as a set."""
        node = canonical(value)
        if isinstance(node, list):
            return encode([self._seal_whole(resource, element) for element in node])
        return self._seal_whole(resource, node)

    def stands_for(self, resource: KeyPath, stored: str | None, value: str) -> bool:
        """Whether a stored value is this one, in the clear or sealed."""
        return stored == value or (is_sealed(stored) and stored == self.seal_value(resource, value))

    def sensitive_files(self, resources: Iterable[KeyPath]) -> set[Key]:
        """The sensitive keys that a baseline must list, because its digests do not show them."""
        keys = (Key(resource, attribute) for resource in resources for attribute in ((), CONTENT))
        return set(filter(self.is_marked, keys))

    def _seal_whole(self, resource: KeyPath, node: Node) -> str:
        value = encode(canonical(node))
        return value if value.startswith("\0") or value in ("{}", "[]") else self.digest(resource, value)

    def mark(self, keys: Iterable[Key]) -> None:
        """Remember keys as sensitive, except those for which a rule says `sensitive = false`."""
        for key in keys:
            if not self.is_marked(key) and self._rules.settings(key).sensitive is not False:
                self._sensitive.setdefault(key.resource, set()).add(key.attribute)
                self._newly_marked.append(key)
                self._mark_count += 1

    def forget(self, resources: Iterable[KeyPath]) -> None:
        """Forget resources of which nothing is stored any more. One that comes back is judged afresh."""
        for resource in resources:
            self._sensitive.pop(resource, None)

    def is_marked(self, key: Key) -> bool:
        """Whether a key is marked, or one that contains it."""
        attributes = self._sensitive.get(key.resource)
        if attributes is None:
            return False
        if is_field(key.attribute) and self.hides_only_secrets(key.resource):
            attributes = attributes - {()}
        return not attributes.isdisjoint(prefixes(key.attribute))

    def hides_only_secrets(self, resource: KeyPath) -> bool:
        """Whether a rule lets the fields and the text of a closed file be shown. Its checksum stays sealed."""
        is_of_files = self._rules.opens_files and self._layout.unit is Unit.FILE
        return is_of_files and self._rules.settings(Key(resource, CONTENT)).sensitive == "secrets"

    def has_secret(self, resource: KeyPath) -> bool:
        return resource in self._sensitive

    def secret_fields(self, resource: KeyPath) -> set[KeyPath]:
        return {name for name in self._sensitive.get(resource, ()) if name and name[:1] != CONTENT}

    def hides(self, key: Key) -> bool:
        """Whether a key's value is sealed. A sensitive file's mode and owner are not."""
        return key.attribute not in _METADATA and key.attribute[:1] != WINNER and self.is_marked(key)

    def mark_word(self, resource: KeyPath, word: str) -> None:
        """Remember that a word is secret wherever it stands in a file. Its digest is kept as a key below @content."""
        key = Key(resource, (*CONTENT, self.digest(resource, word).removeprefix(SEALED)))
        if key.attribute not in (marked := self._sensitive.setdefault(resource, set())):
            marked.add(key.attribute)
            self._newly_marked.append(key)
            self._mark_count += 1

    def marked_words(self, resource: KeyPath) -> set[str]:
        """The digests of the words that are secret wherever they stand in a file."""
        return {SEALED + name[1] for name in self._sensitive.get(resource, ()) if name[:-1] == CONTENT}

    def take_fresh(self) -> list[Key]:
        """The keys marked since the last call."""
        fresh, self._newly_marked = self._newly_marked, []
        return fresh

    def inspect(self, resource: KeyPath, items: Items, format: Format | None = None) -> Items:
        """Mark the items that are secrets, and seal the secrets inside lists and JSON.

        `format` is that of the text from which the items were parsed. Without it, a file's format goes by its path.
        """
        is_suspect = self._rules.marks_secrets or resource in self._with_sealed_members
        if not is_suspect and self._is_plain(resource, items):
            return items
        inspected = dict(items)
        for attribute, value in items.items():
            key = Key(resource, attribute)
            if attribute in FILE_ATTRIBUTES or attribute[:1] == WINNER:
                continue
            if value.startswith("[{") and self._is_vouched_for(key, value):
                continue
            if format is None and self._layout.unit is Unit.FILE:
                format = format_for(resource, "", self._rules)
            node = decode(value)
            if isinstance(node, list | dict) and (sealed := self._seal_inside(key, node, format)) != node:
                inspected[attribute] = encode(sealed)
            if is_sealed(value) or self._is_secret(key, node, _paired_siblings(attribute, items), format):
                self.mark([key])
        return inspected

    def inspect_and_seal(self, resource: KeyPath, items: Items, format: Format | None = None) -> Items:
        return self.seal(resource, self.inspect(resource, items, format))

    def _is_vouched_for(self, key: Key, value: str) -> bool:
        """Whether a rule says that a list has no secret, so that it need not be gone through."""
        if self._rules.marks_secrets or holds_secret(value) or key.resource in self._with_sealed_members:
            return False
        return self._rules.settings(key).is_sensitive is False

    def _is_plain(self, resource: KeyPath, items: Items) -> bool:
        """Whether a resource plainly holds no secret: the quick answer for the great majority."""
        if not self._harmless_names.issuperset(items):
            if has_secret_word(" ".join(name for attribute in items for name in attribute)):
                return False
            if len(self._harmless_names) < _MOST_HARMLESS_NAMES:
                self._harmless_names.update(items)
        values = "\n".join(items.values())  # A value may be the name of another, as in {name: PASSWORD, value: x}.
        return not (may_look_secret(values) or has_secret_word(" ".join((*resource, values))))

    def _is_secret(self, key: Key, node: Node, siblings: Mapping[str, Node], format: Format | None) -> bool:
        """Whether a value is a secret. A rule overrules the guess, but is looked up only when it can matter."""
        if self._rules.marks_secrets and (decided := self._rules.settings(key).is_sensitive) is not None:
            return decided
        if not seems_secret(self._layout, format, key, node, siblings):
            return False
        return self._rules.settings(key).is_sensitive is not False

    def _was_sealed(self, key: Key, segment: str, value: Node) -> bool:
        """Whether a part of a value was ever seen sealed. A list's element may move, so its digest names it."""
        is_element = segment.startswith(BRACKET)
        if isinstance(value, str) and is_sealed(value):
            self._sealed_members.add((Key(key.resource), value) if is_element else (key, segment))
            self._with_sealed_members.add(key.resource)
            return True
        if key.resource not in self._with_sealed_members:
            return False
        if is_element and isinstance(value, str):
            return (Key(key.resource), self.seal_value(key.resource, value)) in self._sealed_members
        return (key, segment) in self._sealed_members

    def _seal_inside(self, key: Key, node: list[Node] | dict[str, Node], format: Format | None) -> Node:
        """A list or a map with each secret part of it sealed."""

        def part(segment: str, value: Node, siblings: Mapping[str, Node], follows_flag: bool = False) -> Node:
            inner = Key(key.resource, (*key.attribute, segment))
            parsed = decode(value) if isinstance(value, str) else value
            if (
                follows_flag
                or self._was_sealed(key, segment, value)
                or self._is_secret(inner, parsed, siblings, format)
            ):
                return decode(self.seal_value(key.resource, encode(value)))
            if isinstance(parsed, list | dict) and (sealed := self._seal_inside(inner, parsed, format)) != parsed:
                return sealed
            return value

        if isinstance(node, dict):
            return {name: part(name, value, node) for name, value in node.items()}
        return [part(position(i), value, {}, i > 0 and is_secret_flag(node[i - 1])) for i, value in enumerate(node)]

    def seal(self, resource: KeyPath, items: Items) -> Items:
        """Seal the items that are marked."""
        if resource not in self._sensitive:
            return items
        return {
            attribute: self.seal_value(resource, value) if self.hides(Key(resource, attribute)) else value
            for attribute, value in items.items()
        }


def _paired_siblings(attribute: KeyPath, items: Items) -> dict[str, Node]:
    """The items beside one that may form a pair with it, as `name` and `value` do."""
    if attribute and bare_name(attribute[-1]) not in PAIRED_FIELDS and not attribute[-1].startswith(BRACKET):
        return {}
    return {name: items.get((*attribute[:-1], name)) for name in PAIRED_FIELDS}
