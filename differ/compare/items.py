"""Compare two sets of items, in both directions."""

from collections.abc import Iterator

from driftline.differ.compare.structure import Mismatch, Structure
from driftline.schemas.keys import KeyPath, bare_name, prefixes, within
from driftline.schemas.values import UNMANAGED, Items, Node, decode, encode


def item_mismatches(structure: Structure, record: Items, actual: Items, enclosed: bool) -> Iterator[Mismatch]:
    if record.keys() != actual.keys():
        record, actual = _fold(record, actual), _fold(actual, record)
    for attribute, value in record.items():
        if value != actual.get(attribute):
            # Maps are flattened into items, so one in a value is JSON in a string, which an apply rewrites whole.
            comparer = structure._replace(merges=False) if value.lstrip().startswith("{") else structure
            yield from comparer.mismatches(attribute, value, actual.get(attribute), enclosed)
    for attribute in () if structure.named_only else actual.keys() - record.keys():
        if not is_unmanaged(record, attribute):
            yield from structure.mismatches(attribute, None, actual[attribute], enclosed)


def is_unmanaged(record: Items, attribute: KeyPath) -> bool:
    return any(record.get(prefix) == UNMANAGED for prefix in prefixes(attribute))


def _fold(items: Items, other: Items) -> Items:
    """Gather `tags.a` and `tags.b` into one map where the other side holds `tags` as one map."""
    alone = items.keys() - other.keys()
    parents = {parent for attribute in alone for parent in prefixes(attribute) if parent in other}
    for parent in sorted(parents):
        if parent not in items and isinstance(decode(other[parent]), dict | list):
            inside = {attribute: value for attribute, value in items.items() if within(attribute, parent)}
            if other[parent] != "{}" and inside:
                items = {attribute: value for attribute, value in items.items() if attribute not in inside}
                items[parent] = encode(_nest(inside, len(parent)))
            elif inside:
                items = items | {parent: "{}"}  # An empty map that gained members has not gone missing.
    return items


def _nest(items: Items, depth: int) -> Node:
    groups: dict[str, Items] = {}
    for attribute, value in items.items():
        if len(attribute) == depth:
            return decode(value)
        groups.setdefault(bare_name(attribute[depth]), {})[attribute] = value
    return {name: _nest(group, depth + 1) for name, group in groups.items()}
