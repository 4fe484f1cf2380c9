"""Compare one version of a file's text with the version before it, for the history."""

from collections.abc import Iterator
from typing import NamedTuple

from driftline.differ.compare.files import parsed_mismatches
from driftline.differ.compare.line_diff import line_diff
from driftline.differ.compare.meaning import change_beside_fields, change_of_written_form
from driftline.differ.compare.structure import Structure
from driftline.schemas.documents import Document
from driftline.schemas.keys import Key, KeyPath, named, position, prefixes, within
from driftline.schemas.values import SEALED, Items, Node, by_key, decode, encode

#: A file with more items is data rather than a config. The history holds its changes, but not its state.
MAX_FIELDS = 10_000

Values = tuple[str | None, str | None]


class TextChange(NamedTuple):
    """How one version differs from the one before."""

    #: Both values of each field that changed, under the keys that findings have.
    fields: dict[KeyPath, Values]
    diff: str | None
    #: Whether the fields tell all that the file's program sees of the change.
    by_field: bool = False
    #: The keys at which one version may hold a secret that only the other shows to be one.
    hidden: tuple[KeyPath, ...] = ()


def text_change(structure: Structure, before: Document, after: Document) -> TextChange:
    diff = line_diff(before.text, after.text)
    if before.fields is None or after.fields is None or before.format != after.format:
        return TextChange({}, diff)
    found = parsed_mismatches(structure, before, after)
    fields = {each.attribute: (each.record, each.actual) for each in found}
    if hidden := tuple(each.attribute for each in found if each.hidden):
        fields |= dict.fromkeys(hidden, (SEALED, SEALED))
        diff = None
    # A rule may call two values equal, but the history is of what was written.
    reached, earlier = {prefix for field in fields for prefix in prefixes(field)}, dict(before.fields)
    for field, value in after.fields:
        if earlier.get(field, value) != value and field not in reached:
            fields[field] = earlier[field], value
    if len(fields) > MAX_FIELDS:
        return TextChange({}, diff, hidden=hidden)
    return TextChange(fields, diff, bool(fields) and not _has_other_change(before, after), hidden)


def _has_other_change(before: Document, after: Document) -> bool:
    if before.meaning is None or after.meaning is None:
        return False
    return bool(change_beside_fields(before.meaning, after.meaning) or change_of_written_form(before, after, True))


def state_of(structure: Structure, document: Document, hidden: tuple[KeyPath, ...] = ()) -> Items:
    """A text's fields, and each value inside a list or a line of columns. Empty if there are too many."""
    items: Items = {}
    for field, value in document.fields or ():
        if any(within(key, field) for key in hidden):
            value = SEALED
        items[field] = value
        items.update(parts_of(structure, field, decode(value)))
        if len(items) > MAX_FIELDS:
            return {}
    return items


def parts_of(structure: Structure, path: KeyPath, node: Node) -> Iterator[tuple[KeyPath, str]]:
    """The smallest parts of a value, under the keys that a finding in them would have."""
    members: dict[str, Node] = {}
    if isinstance(node, dict):
        members = {named(name): member for name, member in node.items()}
    elif isinstance(node, list):
        list_key = structure.rules.settings(Key(structure.resource, path)).list_key
        members = (list_key and by_key(node, list_key)) or {position(index): each for index, each in enumerate(node)}
    for segment, member in members.items():
        if member and not isinstance(member, str):
            yield from parts_of(structure, (*path, segment), member)
        else:
            yield (*path, segment), encode(member)


def outermost(items: Items) -> Items:
    """Items without those that are a part of another."""
    return {path: value for path, value in items.items() if items.keys().isdisjoint(list(prefixes(path))[:-1])}
