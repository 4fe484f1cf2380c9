"""Query the history of one resource: the versions of a file, and who gave each field its value."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from msgspec import UNSET, Struct

from driftline.schemas.actors import Actor, HostName
from driftline.schemas.keys import (
    CONTENT,
    TYPE,
    WINNER,
    Key,
    KeyPath,
    parse_suffix,
    position,
    prefixes,
    show_key,
    within,
)
from driftline.schemas.keys import show_resource as shown_resource
from driftline.schemas.times import FOREVER, to_datetime
from driftline.schemas.values import Items, decode, encode, show
from driftline.store import rows
from driftline.store.reader import History
from driftline.system.alignment import hunks


class _Step(NamedTuple):
    """One row of an item or a field."""

    snapshot_id: int
    taken_at: int
    suffix: str
    previous: str | None
    value: str | None
    is_field: bool
    in_changes: bool
    diff: str | None
    change_set: int | None
    changed_by: str | None
    reason: str | None


class FileVersion(Struct, frozen=True):
    """A file as one snapshot found it, after a change of its text or its metadata."""

    time: datetime
    snapshot_id: int
    #: `added`, `changed` or `removed`.
    event: str
    #: The names of the attributes that changed, such as @content or @mode.
    changed: list[str]
    diff: str | None
    change_set: int | None
    changed_by: Actor | None
    reason: str | None


class Blame(Struct, frozen=True):
    """One value, and the change that gave it, in the shape of `blame`'s JSON."""

    target: str
    key: str
    value: str | None
    since: datetime
    snapshot_id: int
    #: Whether it was there when the target was first read, so that it may be much older.
    is_original: bool
    change_set: int | None
    changed_by: Actor | None
    reason: str | None
    host: HostName = UNSET


def _steps(history: History, target: str, resource: KeyPath, until: int) -> list[_Step]:
    shown = shown_resource(history.layouts[target].style, resource)
    return list(map(_Step._make, history.named("resource_rows", target=target, resource=shown, until=until).rows))


def versions_of(history: History, target: str, resource: KeyPath) -> list[FileVersion]:
    """A file's versions, in order."""
    own = (step for step in _steps(history, target, resource, FOREVER) if not step.is_field)
    return [_version(list(steps)) for _, steps in groupby(own, lambda step: step.snapshot_id)]


def _version(steps: Sequence[_Step]) -> FileVersion:
    first, event = steps[0], "changed"
    for step in steps:
        if parse_suffix(step.suffix) == TYPE and None in (step.previous, step.value):
            event = "removed" if step.value is None else "added"
    changed = [step.suffix.removeprefix(":") for step in steps]
    diff = next((step.diff for step in steps if step.diff), None)
    writer = first.change_set, rows.actor_from(first.changed_by), first.reason
    return FileVersion(to_datetime(first.taken_at), first.snapshot_id, event, changed, diff, *writer)


def items_at(history: History, target: str, resource: KeyPath, time: int) -> Items:
    """A resource's own items at a time, without the fields of its text."""
    steps = (step for step in _steps(history, target, resource, time) if not step.is_field)
    last = {parse_suffix(step.suffix): step.value for step in steps}
    return {attribute: value for attribute, value in last.items() if value is not None}


def blame(history: History, target: str, resource: KeyPath, time: int, field: KeyPath = ()) -> list[Blame]:
    """The items and fields of a resource at a time, or those in one field. A list is given by element."""
    by_attribute: dict[KeyPath, list[_Step]] = {}
    for step in _steps(history, target, resource, time):
        by_attribute.setdefault(parse_suffix(step.suffix), []).append(step)
    present = {name: steps for name, steps in by_attribute.items() if steps[-1].value is not None}
    has_fields = any(steps[-1].is_field for steps in present.values())
    first_id = history.query("SELECT max(first_id) FROM store.first_readings WHERE target = $t", {"t": target}).rows[0][
        0
    ]
    (host, name), style, found = history.place(target), history.layouts[target].style, []
    for attribute, steps in sorted(present.items()):
        is_part = not present.keys().isdisjoint(list(prefixes(attribute))[:-1])
        if is_part or attribute[:1] == WINNER or (attribute == CONTENT and has_fields):
            continue
        for path, value, origin in _origins(attribute, steps):
            if not (within(path, field) or within(field, path)):
                continue
            key, since = show_key(style, Key(resource, path)), to_datetime(origin.taken_at)
            writer = origin.change_set, rows.actor_from(origin.changed_by), origin.reason
            is_original = origin.snapshot_id <= (first_id or 0)
            found.append(Blame(name, key, show(value), since, origin.snapshot_id, is_original, *writer, host))
    return found


def _origins(attribute: KeyPath, steps: Sequence[_Step]) -> Iterator[tuple[KeyPath, str, _Step]]:
    """The last value of an item, or each element of it, with the step since which it has been there."""
    # Of the elements that are older than the first step, `keep` has pruned the origins.
    elements = _elements(steps[0].previous)
    origins = [steps[0]._replace(change_set=None, changed_by=None, reason=None)] * len(elements)
    for step in steps:
        if step.value is None and not step.in_changes and step.changed_by is None and step.change_set is None:
            continue  # Its file did not parse for a while.
        latest = _elements(step.value)
        # In an export all secrets look alike, but a row of one says that it has changed.
        if step.previous == step.value and len(latest) == 1:
            elements, origins = [], []
        for start, end, first, last in reversed(list(hunks(elements, latest))):
            origins[start:end] = [step] * (last - first)
        elements = latest
    value = steps[-1].value or ""
    if not (isinstance(node := decode(value), list) and node):
        yield attribute, value, origins[0]
        return
    for index, (element, origin) in enumerate(zip(elements, origins, strict=True)):
        yield (*attribute, position(index)), element, origin


def _elements(value: str | None) -> list[str]:
    if value is None:
        return []
    node = decode(value)
    return list(map(encode, node)) if node and isinstance(node, list) else [value]
