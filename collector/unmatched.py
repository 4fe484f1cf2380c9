"""Find the ignore patterns and rules that match nothing, which are probably misspelled."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from driftline.collector.setup import Setup
from driftline.schemas.errors import nearest
from driftline.schemas.keys import CONTENT, Key, KeyPath, bare_name, position, prefixes
from driftline.schemas.observation import Sides
from driftline.schemas.patterns import Pattern, PatternIndex
from driftline.schemas.values import Items, decode, paths_in

# Beyond this many files, a pattern for their fields gets the benefit of the doubt.
_MAX_FILES_PARSED = 200
_MOST_HINTS = 5


def unmatched_patterns(setup: Setup, sides: Sides, skipped: list[KeyPath]) -> Iterator[str]:
    if skipped and not any(sides.actual) and not setup.rules.only_places():
        yield "all that is there is ignored, so nothing of it is compared"
    kinds = {pattern: what for what, pattern in setup.rules.own_patterns()}
    unmatched = matching_nothing(setup, list(kinds), sides, skipped)
    names = {resource[0] for resource in chain(*sides) if resource} if unmatched else set()
    for number, pattern in enumerate(unmatched):
        is_unknown = number < _MOST_HINTS and pattern.stem and pattern.stem[0] not in names
        hint = nearest(pattern.stem[0], names) if is_unknown else ""
        yield f"the {kinds[pattern]} {pattern.text!r} matches nothing{hint}"


def matching_nothing(setup: Setup, patterns: Sequence[Pattern], sides: Sides, skipped: list[KeyPath]) -> list[Pattern]:
    """All keys are gone through once, however many patterns there are."""
    unread = set(skipped)
    left = [pattern for pattern in patterns if unread.isdisjoint(prefixes(pattern.stem))]
    left = _not_matching(left, map(Key, skipped))
    tops = {pattern.stem[:1] for pattern in left}
    resources = [
        (resource, items)
        for resource, items in (chain(sides.actual.items(), sides.record.items()) if left else ())
        if () in tops or not resource or (bare_name(resource[0]),) in tops
    ]
    left = _not_matching(left, (key for resource, items in resources for key in _keys(resource, items)))
    left = [pattern for pattern in left if not _picks_an_element(pattern, sides)]
    files = _files_of(left, {resource: items[CONTENT] for resource, items in reversed(resources) if CONTENT in items})
    left = [pattern for pattern in left if len(files[pattern]) <= _MAX_FILES_PARSED]
    documents = {file: setup.texts.get(*file) for file in {file for pattern in left for file in files[pattern]}}
    # A file that is the same on both sides may never have been parsed.
    left = [pattern for pattern in left if all(documents[file] for file in files[pattern])]
    fields = {resource: dict(document.fields or ()) for (resource, _), document in documents.items() if document}
    left = _not_matching(left, (key for resource, items in fields.items() for key in _keys(resource, items)))
    return [pattern for pattern in left if not _picks_an_element(pattern, Sides(fields, {}))]


def _keys(resource: KeyPath, items: Items) -> Iterator[Key]:
    return (Key(resource, path) for attribute, value in items.items() for path in paths_in(attribute, decode(value)))


def _not_matching(patterns: list[Pattern], keys: Iterable[Key]) -> list[Pattern]:
    index, matched = PatternIndex(patterns), set[int]()
    for key in keys if patterns else ():
        matched.update(index.matching(key))
        if len(matched) == len(patterns):
            break
    return [pattern for number, pattern in enumerate(patterns) if number not in matched]


def _files_of(patterns: list[Pattern], contents: dict[KeyPath, str]) -> dict[Pattern, list[tuple[KeyPath, str]]]:
    """For each pattern, the files whose fields it may match."""
    files: dict[Pattern, list[tuple[KeyPath, str]]] = {pattern: [] for pattern in patterns}
    named = [(pattern, pattern.files) for pattern in patterns if pattern.files]
    index = PatternIndex([of_files for _, of_files in named])
    below: dict[KeyPath, list[tuple[KeyPath, str]]] = {}
    for file in contents.items() if patterns else ():
        for number in index.matching(Key(file[0])):
            files[named[number][0]].append(file)
        for folder in prefixes(file[0]):
            below.setdefault(folder, []).append(file)
    for pattern in patterns:
        if pattern.files is None and "**." in pattern.text:
            files[pattern] = list(islice(below.get(pattern.stem, ()), _MAX_FILES_PARSED + 1))
    return files


def _picks_an_element(pattern: Pattern, sides: Sides) -> bool:
    """An element that is picked by its position or key need not exist yet, if its list does."""
    stem = pattern.stem
    if not (pattern.is_literal and any(name.startswith(position("")) for name in stem)):
        return False
    found = ((resource, side.get(resource, {})) for side in sides for resource in prefixes(stem))
    return any(attribute in items for resource, items in found for attribute in prefixes(stem[len(resource) :]))
