"""Compare two values by their structure, down to the smallest parts that differ."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from hashlib import sha256
from itertools import zip_longest
from typing import NamedTuple

from driftline.differ.normalise import equal, normalise
from driftline.schemas.config import Settings
from driftline.schemas.keys import Key, Path, named, position, selector
from driftline.schemas.rules import Rules
from driftline.schemas.values import UNMANAGED, Node, decode, encode, holds_secret

# Aligning two lists takes quadratic time, so beyond this many pairs they are compared by position.
_MAX_ALIGNED_PAIRS = 4_000_000


class Gap(NamedTuple):
    """Two values that differ. None means absent."""

    attribute: Path
    record: str | None
    actual: str | None
    #: The record declares what holds this part, so an apply would remove an added one.
    enclosed: bool = False
    note: str | None = None
    diff: str | None = None
    #: The meaning is the same on both sides.
    cosmetic: bool = False


class Structure(NamedTuple):
    """Compares the values of one resource."""

    resource: Path
    rules: Rules
    #: The record is a whole file, in which null, {} and [] are values.
    strict: bool

    def gaps(self, path: Path, record: str | None, actual: str | None, enclosed: bool) -> Iterator[Gap]:
        if record in (actual, UNMANAGED):
            return
        settings = self.rules.settings(Key(self.resource, path))
        left, right = (None if value is None else decode(value) for value in (record, actual))
        exact = settings.compare == "exact"
        # An attribute file has no way to spell null but the word.
        if not (self.strict or exact) and _is_empty(left) and (_is_empty(right) or actual == "null"):
            return
        if record is None or actual is None:
            yield Gap(path, record, actual, enclosed)
        elif isinstance(left, dict) and isinstance(right, dict):
            found = list(self._pairs(path, _members(left), _members(right)))
            yield from found or ([Gap(path, record, actual, enclosed)] if exact and self._is_text(record, left) else [])
        elif isinstance(left, list) and isinstance(right, list):
            yield from self._lists(path, left, right, settings)
        elif not equal(record, actual, settings.compare):
            yield Gap(path, record, actual, enclosed)

    @staticmethod
    def _is_text(value: str, node: Node) -> bool:
        """Whether a value is JSON as someone spelled it, rather than a part of a parsed document."""
        return value != encode(node)

    def _pairs(self, path: Path, record: dict[str, str], actual: dict[str, str]) -> Iterator[Gap]:
        for segment in record | actual:
            yield from self.gaps((*path, segment), record.get(segment), actual.get(segment), enclosed=True)

    def _lists(self, path: Path, record: list[Node], actual: list[Node], settings: Settings) -> Iterator[Gap]:
        if settings.list_key:
            left, right = _by_key(record, settings.list_key), _by_key(actual, settings.list_key)
            if left is not None and right is not None:
                yield from self._pairs(path, left, right)
                return
        before, after = ([self._identity(path, element) for element in side] for side in (record, actual))
        if settings.compare == "set":
            yield from _set_gaps(path, dict(zip(before, record, strict=True)), dict(zip(after, actual, strict=True)))
        elif before != after and sorted(before) == sorted(after):
            yield Gap(path, encode(record), encode(actual), enclosed=True, note="the order changed")
        else:
            yield from self._sequence_gaps(path, record, actual, _align(before, after))

    def _sequence_gaps(
        self, path: Path, record: list[Node], actual: list[Node], pairs: list[tuple[int | None, int | None]]
    ) -> Iterator[Gap]:
        taken = {left for left, _ in pairs}
        for left, right in pairs:
            if left is None:
                assert right is not None
                segment = position(f"+{right}" if right in taken else right)
                yield Gap((*path, segment), None, encode(actual[right]), enclosed=True)
            elif right is None:
                yield Gap((*path, position(left)), encode(record[left]), None, enclosed=True)
            else:
                yield from self.gaps((*path, position(left)), encode(record[left]), encode(actual[right]), True)

    def _identity(self, path: Path, element: Node) -> str:
        return encode(self._normal((*path, position(0)), element))

    def _normal(self, path: Path, node: Node) -> Node:
        """A node without what the comparison overlooks, so that equal elements are spelled alike."""
        key = Key(self.resource, path)
        settings = self.rules.settings(key)
        exact = settings.compare == "exact"
        if isinstance(node, str) and not exact:
            node = decode(node)
        if isinstance(node, dict):
            members = {
                name: self._normal((*path, name), node[name])
                for name in sorted(node)
                if not self.rules.ignores(Key(self.resource, (*path, name)))
            }
            return {name: member for name, member in members.items() if self.strict or exact or not _is_empty(member)}
        if isinstance(node, list):
            elements = [self._normal((*path, position(0)), element) for element in node]
            return sorted(elements, key=encode) if settings.compare == "set" or settings.list_key else elements
        return node and normalise(node, None if settings.compare == "set" else settings.compare)


def _is_empty(node: Node) -> bool:
    return node is None or node == [] or (isinstance(node, dict) and all(map(_is_empty, node.values())))


def _members(node: dict[str, Node]) -> dict[str, str]:
    return {named(name): encode(member) for name, member in node.items()}


def _label(value: str) -> str:
    """A value as it may stand in a key."""
    fit = len(value) <= 60 and not holds_secret(value) and isinstance(decode(value), str)
    return value if fit else sha256(value.encode()).hexdigest()[:10]


def _by_key(elements: list[Node], list_key: str | tuple[str, ...]) -> dict[str, str] | None:
    """Elements by their key fields, or None if some lack them or share them."""
    fields = (list_key,) if isinstance(list_key, str) else list_key
    keyed = {
        selector("+".join(fields), "+".join(_label(encode(element.get(f, ""))) for f in fields)): encode(element)
        for element in elements
        if isinstance(element, dict) and fields[0] in element
    }
    return keyed if len(keyed) == len(elements) else None


def _set_gaps(path: Path, record: dict[str, Node], actual: dict[str, Node]) -> Iterator[Gap]:
    for identity, element in (record | actual).items():
        if (identity in record) != (identity in actual):
            left, right = (encode(element) if identity in side else None for side in (record, actual))
            yield Gap((*path, selector("", _label(identity))), left, right, enclosed=True)


def _align(record: list[str], actual: list[str]) -> list[tuple[int | None, int | None]]:
    """The positions that differ, paired so that one inserted element does not shift all that follow."""
    shortest = min(len(record), len(actual))
    head = next((i for i in range(shortest) if record[i] != actual[i]), shortest)
    tail = next((i for i in range(shortest - head) if record[-1 - i] != actual[-1 - i]), shortest - head)
    left, right = record[head : len(record) - tail], actual[head : len(actual) - tail]
    hunks = [(0, len(left), 0, len(right))]
    if len(left) * len(right) <= _MAX_ALIGNED_PAIRS:
        opcodes = SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
        hunks = [(a, b, c, d) for tag, a, b, c, d in opcodes if tag != "equal"]
    return [pair for a, b, c, d in hunks for pair in zip_longest(range(head + a, head + b), range(head + c, head + d))]
