"""Compare two texts of a file as strictly as the program that reads it. What is not proved the same differs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from driftline.differ.compare.items import item_mismatches
from driftline.differ.compare.labels import relabelled
from driftline.differ.compare.structure import Mismatch, Structure
from driftline.schemas.documents import Document, Meaning
from driftline.schemas.keys import Key, KeyPath, prefixes
from driftline.schemas.nodes import item_over
from driftline.schemas.values import Items, decode, encode, paths_in

_RESPACED = "its spacing, its punctuation or a line that may be no comment changed"


class Parsed(NamedTuple):
    """One side of a file."""

    fields: Items
    #: None if it was not kept.
    meaning: Meaning | None
    #: The exact values that may be shown.
    spellings: Mapping[KeyPath, str]


def field_mismatches(structure: Structure, record: Parsed, actual: Parsed) -> list[Mismatch]:
    """The fields that differ: down to their smallest parts where their values do, and else by type or spelling."""
    structure = structure._replace(strict=True)
    if record.meaning is None or actual.meaning is None:
        return list(item_mismatches(structure, record.fields, actual.fields, enclosed=True))
    if structure.line_oriented:
        actual = _under_recorded_labels(record.meaning, actual.meaning, actual)
    assert actual.meaning is not None
    same = set(record.meaning.exact.values()) & set(actual.meaning.exact.values())
    before, after = (
        {field: side.fields.get(field, "") for field, exact in meaning.exact.items() if exact not in same}
        for side, meaning in ((record, record.meaning), (actual, actual.meaning))
    )
    found = list(item_mismatches(structure, before, after, enclosed=True))
    attributes = {mismatch.attribute for mismatch in found}
    reached = {prefix for attribute in attributes for prefix in prefixes(attribute)}
    for field in before | after:
        values = before.get(field), after.get(field)
        if field in reached or item_over(attributes, field) or _is_left_to_a_rule(structure, field, values):
            continue
        if field in record.spellings and field in actual.spellings:
            values = record.spellings[field], actual.spellings[field]
        found.append(Mismatch(field, *values, enclosed=True, note="its type, its quoting or its spelling changed"))
    return found


def _under_recorded_labels(record: Meaning, meaning: Meaning, actual: Parsed) -> Parsed:
    if not (names := relabelled(record.exact, meaning.exact)):
        return actual
    exact = dict(meaning.exact)
    for field, name in names.items():
        identity, value = exact.pop(field)
        exact[name] = (record.exact[name][0] if name in record.exact else identity, value)
    fields, spellings = (
        {names.get(f, f): value for f, value in each.items()} for each in (actual.fields, actual.spellings)
    )
    return Parsed(fields, replace(meaning, exact=exact), spellings)


def _is_left_to_a_rule(structure: Structure, field: KeyPath, values: Iterable[str | None]) -> bool:
    """Whether a rule says how a field, or a part of it, is compared, and so vouches for what that overlooks."""
    paths = (path for value in values if value is not None for path in paths_in(field, decode(value)))
    settings = (structure.rules.settings(Key(structure.resource, path)) for path in paths)
    return any(each.list_key or each.compare not in (None, "default", "exact") for each in settings)


def change_beside_fields(record: Meaning, actual: Meaning) -> str | None:
    """What changed that has a meaning, and is in no field."""
    # A stored meaning may say more or less about the whole file than today's does.
    compared = [
        (label, field)
        for label, field in record.context | actual.context
        if (field in record.exact and field in actual.exact)
        or ((label, field) in record.context and (label, field) in actual.context and not field)
    ]
    labels = [about[0] for about in compared if record.context.get(about) != actual.context.get(about)]
    if is_reordered(record, actual):
        labels.append("the order of its entries")
    return f"{'; '.join(dict.fromkeys(labels))} changed" if labels else None


def change_of_written_form(record: Document, actual: Document, has_findings: bool) -> str | None:
    """What changed in a line format besides its fields, its whole-line comments and its empty lines."""
    if record.meaning is None or actual.meaning is None:
        return None
    before, after = record.meaning.written, actual.meaning.written
    if before is None and after is None:
        return None
    if before is None or after is None:
        before, after = record.kept_form, actual.kept_form
    if before is None or after is None:
        return None if has_findings else "too little of it was stored to prove the change harmless"
    if not set(after.comment_kinds) <= set(before.comment_kinds):
        return "it has a kind of comment that the record lacks, and which its program may not know"
    if before.rest != after.rest:
        return _RESPACED
    if any(after.statements.get(says, written) != written for says, written in before.statements.items()):
        return _RESPACED
    if has_findings or before.whole == after.whole:
        return None
    # Values that differ, and are no finding, are those that a rule vouches for.
    is_vouched_for = any(actual.meaning.exact.get(field, was) != was for field, was in record.meaning.exact.items())
    return None if is_vouched_for else _RESPACED


def is_reordered(record: Meaning, actual: Meaning) -> bool:
    before, after = (Counter(name for name, _ in side.sequence) for side in (record, actual))
    common = {name for name, count in before.items() if after[name] == count}
    families = dict(record.sequence)
    families |= {name: None for name, family in (*record.sequence, *actual.sequence) if family != families.get(name)}
    return _order(record, common, families) != _order(actual, common, families)


def _order(meaning: Meaning, common: set[str], families: Mapping[str, str | None]) -> list[str]:
    """The entries that both sides have, in one order for all the orders that mean the same."""
    names = [name for name, _ in meaning.sequence if name in common]
    runs = groupby(names, lambda name: families[name] is None)
    return [name for _, run in runs for name in sorted(run, key=lambda name: families[name] or "")]


def declared_mismatches(
    structure: Structure, declared: Items, fields: Items, literals: Mapping[KeyPath, str]
) -> list[Mismatch]:
    """Where a file differs from the few fields that are declared. These are equal whatever their type or quotes."""
    fields = fields | {field: literal for field, literal in literals.items() if declared.get(field) == literal}
    fields = dict(_with_columns(fields, declared))
    found = item_mismatches(structure, declared, fields, enclosed=False)
    return [mismatch for mismatch in found if mismatch.record is not None or mismatch.enclosed]


def _with_columns(fields: Items, declared: Items) -> Iterator[tuple[KeyPath, str]]:
    """Fields, with each line of columns taken apart of which only some are declared."""
    parents = {field[:-1] for field in declared} - declared.keys()
    for field, value in fields.items():
        if field in parents and isinstance(columns := decode(value), dict):
            yield from (((*field, name), encode(cell)) for name, cell in columns.items())
        else:
            yield field, value
