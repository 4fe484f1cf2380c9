"""Find the ignore patterns and rules that match nothing, which are probably misspelled."""

from collections.abc import Iterator
from itertools import chain

from driftline.collector.setup import Setup
from driftline.schemas.errors import nearest
from driftline.schemas.keys import CONTENT, Key, KeyPath, bare_name, position, within
from driftline.schemas.observation import Sides
from driftline.schemas.patterns import Pattern
from driftline.schemas.values import Items, decode, paths_in

# Beyond this many files, a pattern for their fields gets the benefit of the doubt.
_MAX_FILES_PARSED = 200


def unmatched_patterns(setup: Setup, sides: Sides, skipped: list[KeyPath]) -> Iterator[str]:
    if skipped and not any(sides.actual) and not setup.rules.only_places():
        yield "all that is there is ignored, so nothing of it is compared"
    for what, pattern in setup.rules.own_patterns():
        if not matches_anything(setup, pattern, sides, skipped):
            names = {resource[0] for resource in chain(*sides) if resource}
            hint = nearest(pattern.stem[0], names) if pattern.stem and pattern.stem[0] not in names else ""
            yield f"the {what} {pattern.text!r} matches nothing{hint}"


def matches_anything(setup: Setup, pattern: Pattern, sides: Sides, skipped: list[KeyPath]) -> bool:
    if any(pattern.matches(Key(path)) or within(pattern.stem, path) for path in skipped):
        return True
    files: list[tuple[KeyPath, str]] = []
    for resource, items in chain(sides.actual.items(), sides.record.items()):
        if any(bare_name(name) != wanted for name, wanted in zip(resource, pattern.stem, strict=False)):
            continue
        if _matches_items(pattern, resource, items):
            return True
        if CONTENT in items and pattern.may_match_fields_of(resource):
            files.append((resource, items[CONTENT]))
    if len(files) > _MAX_FILES_PARSED:
        return True
    documents = ((resource, setup.texts.get(resource, content)) for resource, content in files)
    # A file that is the same on both sides may never have been parsed.
    return any(not d or _matches_items(pattern, resource, dict(d.fields or ())) for resource, d in documents)


def _matches_items(pattern: Pattern, resource: KeyPath, items: Items) -> bool:
    return any(
        pattern.matches(Key(resource, path))
        for attribute, value in items.items()
        for path in paths_in(attribute, decode(value))
    ) or any(
        pattern.is_literal and pattern.stem[: len(resource + a)] == resource + a and _is_selector(pattern)
        for a in items
    )


def _is_selector(pattern: Pattern) -> bool:
    """An element picked by its position or key need not exist yet."""
    return any(name.startswith(position("")) for name in pattern.stem)
