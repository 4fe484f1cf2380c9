"""Replace sensitive values by keyed digests, on both sides alike and for good."""

import hmac
from collections.abc import Iterable, Mapping
from functools import lru_cache

from driftline.collector.secrets.detection import looks_secret, may_look_secret, secrets_in
from driftline.collector.secrets.names import (
    has_secret_word,
    is_about_secrets,
    is_any_key,
    is_plain_word,
    is_reference,
    is_secret_name,
    is_secret_section,
    is_setting,
    is_trivial,
)
from driftline.schemas.keys import (
    BRACKET,
    CONTENT,
    FILE_ATTRIBUTES,
    WINNER,
    Key,
    KeyPath,
    bare_name,
    position,
    prefixes,
)
from driftline.schemas.rules import Rules
from driftline.schemas.traits import LayoutTraits, Unit
from driftline.schemas.values import SEALED, Items, Node, canonical, decode, encode, holds_secret, is_sealed

_METADATA = frozenset(FILE_ATTRIBUTES) - {CONTENT}
# In {name: DB_PASSWORD, value: hunter2} the secret's name is a sibling's value.
_VALUE_FIELDS = frozenset(("value", "@value", "#text", "setting"))
_NAME_FIELDS = ("name", "@name", "key", "@key")
_PAIRED_FIELDS = (*_NAME_FIELDS, *_VALUE_FIELDS)


class Sealer:
    """Remembers every key that was ever sensitive. Sealing twice gives the same as sealing once."""

    def __init__(self, key: bytes, layout: LayoutTraits, rules: Rules, marked: Iterable[Key] = ()) -> None:
        self._keyed = hmac.new(key, digestmod="sha256")
        self._layout = layout
        self._rules = rules
        self._sensitive: dict[KeyPath, set[KeyPath]] = {}
        self._harmless_names: set[KeyPath] = set()
        self._fresh: list[Key] = []
        self._marks = 0
        #: Members that a record holds sealed. The other side must be too, even if its name no longer says so.
        self._sealed_members: set[tuple[Key, str]] = set()
        self._with_sealed_members: set[KeyPath] = set()
        self._without_secret_keywords: set[KeyPath] = set()
        for resource, attribute in marked:
            self._sensitive.setdefault(resource, set()).add(attribute)

    @property
    def revision(self) -> int:
        """Rises whenever it learns of another secret."""
        return self._marks + len(self._sealed_members)

    def digest(self, resource: KeyPath, text: str) -> str:
        """The keyed digest of a text. The resource is part of it, so it does not show which resources share one."""
        message = "\0".join((*resource, "", text)).encode("utf-8", "surrogatepass")
        keyed = self._keyed.copy()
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
        for key in keys:
            if not self.is_marked(key) and self._rules.settings(key).sensitive is not False:
                self._sensitive.setdefault(key.resource, set()).add(key.attribute)
                self._fresh.append(key)
                self._marks += 1

    def note_no_secret_keywords(self, resource: KeyPath) -> None:
        """Learn that a file is in a format in which no keyword announces a secret."""
        self._without_secret_keywords.add(resource)

    def forget(self, resources: Iterable[KeyPath]) -> None:
        """Forget resources of which nothing is stored any more. One that comes back is judged afresh."""
        for resource in resources:
            self._sensitive.pop(resource, None)

    def is_marked(self, key: Key) -> bool:
        attributes = self._sensitive.get(key.resource)
        if attributes is None:
            return False
        if key.attribute not in ((), *FILE_ATTRIBUTES) and self.hides_only_secrets(key.resource):
            attributes = attributes - {()}
        return not attributes.isdisjoint(prefixes(key.attribute))

    def hides_only_secrets(self, resource: KeyPath) -> bool:
        """Whether a rule lets the fields and the text of a closed file be shown. Its checksum stays sealed."""
        is_of_files = self._rules.opens_files and self._layout.unit is Unit.FILE
        return is_of_files and self._rules.settings(Key(resource, CONTENT)).sensitive == "secrets"

    def has_secret(self, resource: KeyPath) -> bool:
        return resource in self._sensitive

    def secret_fields(self, resource: KeyPath) -> set[KeyPath]:
        return self._sensitive.get(resource, set()) - {(), CONTENT}

    def hides(self, key: Key) -> bool:
        """Whether a key's value is sealed. A sensitive file's mode and owner are not."""
        return key.attribute not in _METADATA and key.attribute[:1] != WINNER and self.is_marked(key)

    def take_fresh(self) -> list[Key]:
        """The keys marked since the last call."""
        fresh, self._fresh = self._fresh, []
        return fresh

    def inspect(self, resource: KeyPath, items: Items) -> Items:
        """Mark the items that are secrets, and seal the secrets inside lists and JSON."""
        is_suspect = self._rules.marks_secrets or resource in self._with_sealed_members
        if not is_suspect and self._is_plain(resource, items):
            return items
        inspected = dict(items)
        for attribute, value in items.items():
            key = Key(resource, attribute)
            if attribute in _METADATA or attribute == CONTENT or attribute[:1] == WINNER:
                continue
            if value.startswith("[{") and self._is_vouched_for(key, value):
                continue
            node = decode(value)
            if isinstance(node, list | dict) and (sealed := self._seal_inside(key, node)) != node:
                inspected[attribute] = encode(sealed)
            is_half = bool(attribute) and bare_name(attribute[-1]) in _PAIRED_FIELDS
            paired = _PAIRED_FIELDS if is_half or not attribute or attribute[-1].startswith(BRACKET) else ()
            siblings = {name: items.get((*attribute[:-1], name)) for name in paired}
            if is_sealed(value) or self._is_secret(key, node, siblings):
                self.mark([key])
        return inspected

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
            if len(self._harmless_names) < 10_000:
                self._harmless_names.update(items)
        values = "\n".join(items.values())  # One of them may be the name of another.
        return not (may_look_secret(values) or has_secret_word(" ".join((*resource, values))))

    def _is_secret(self, key: Key, node: Node, siblings: Mapping[str, Node]) -> bool:
        """Most values are plainly no secret, and are looked up in the rules only if one of those marks secrets."""
        if self._rules.marks_secrets and (decided := self._rules.settings(key).is_sensitive) is not None:
            return decided
        return self._seems_secret(key, node, siblings) and self._rules.settings(key).is_sensitive is not False

    def _seems_secret(self, key: Key, node: Node, siblings: Mapping[str, Node]) -> bool:
        if not isinstance(node, str | list):
            return False
        place = key.attribute if self._layout.whole_resources else key.resource + key.attribute
        is_unnamed = not any(map(_may_tell, place)) and not self._rules.was_text(key.resource)
        if is_unnamed and not (isinstance(node, str) and looks_secret(node)):
            return False
        if isinstance(node, str) and is_trivial(node):
            return False
        if isinstance(node, list) and any(isinstance(element, dict) for element in node):
            return False  # Its members are judged by their own names.
        *sections, name = [bare_name(s) for s in place if not bare_name(s).startswith("\0")] or [""]
        if name in _VALUE_FIELDS:
            named = (n for field in _NAME_FIELDS if isinstance(n := siblings.get(field), str))
            name = next(named, (sections or key.resource or [name])[-1])
        elif name in _NAME_FIELDS and any(siblings.get(field) is not None for field in _VALUE_FIELDS):
            name = ""
        with_section = "_".join((*sections[-1:], name))
        if self._rules.was_text(key.resource):
            return isinstance(node, str) and _is_secret_line(
                name, node, key.resource not in self._without_secret_keywords
            )
        if isinstance(node, str) and looks_secret(node, with_section):
            return True
        is_named_so = (
            is_secret_name(name)
            or (is_secret_name(with_section) and not any(map(is_about_secrets, sections[-1:])))
            or any(is_secret_section(section, name) for section in sections)
        )
        if is_named_so and isinstance(node, str) and is_setting(with_section, node):
            return False
        if is_named_so and self._layout.unit is Unit.FILE and isinstance(node, str):
            # What is sealed of a file cannot be restored once it is edited, so less doubt is allowed here.
            return not (is_reference(node) or (is_any_key(name) and is_plain_word(node)))
        return is_named_so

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

    def _seal_inside(self, key: Key, node: list[Node] | dict[str, Node]) -> Node:
        def member(segment: str, value: Node, siblings: Mapping[str, Node], flagged: bool = False) -> Node:
            inner = Key(key.resource, (*key.attribute, segment))
            parsed = decode(value) if isinstance(value, str) else value
            if flagged or self._was_sealed(key, segment, value) or self._is_secret(inner, parsed, siblings):
                return decode(self.seal_value(key.resource, encode(value)))
            if isinstance(parsed, list | dict) and (sealed := self._seal_inside(inner, parsed)) != parsed:
                return sealed
            return value

        if isinstance(node, dict):
            return {name: member(name, value, node) for name, value in node.items()}
        return [member(position(i), value, {}, i > 0 and _is_secret_flag(node[i - 1])) for i, value in enumerate(node)]

    def seal(self, resource: KeyPath, items: Items) -> Items:
        """Seal the items that are marked."""
        if resource not in self._sensitive:
            return items
        return {
            attribute: self.seal_value(resource, value) if self.hides(Key(resource, attribute)) else value
            for attribute, value in items.items()
        }


@lru_cache(maxsize=16384)
def _may_tell(segment: str) -> bool:
    """Whether a name may make a value secret: by a word of its own, or by standing beside another name."""
    return has_secret_word(segment) or bare_name(segment) in _VALUE_FIELDS


def _is_secret_line(name: str, value: str, keywords: bool) -> bool:
    """Judge a field as its line would be, where many names are data, as `passwd` is in nsswitch.conf."""
    if holds_secret(value):  # Its secrets are masked already.
        return False
    return (
        name == "password"
        or looks_secret(value, name)
        or (has_secret_word(name) and bool(secrets_in(f"{name} {value}", keywords)))
    )


def _is_secret_flag(node: Node) -> bool:
    """Whether an argument announces a secret, as in ["--password", "hunter2"]."""
    return isinstance(node, str) and node.startswith("-") and "=" not in node and is_secret_name(node)
