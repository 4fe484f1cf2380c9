"""Compare two files: their attributes, then their content by its meaning."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice

from driftline.differ.compare.items import item_mismatches
from driftline.differ.compare.structure import Mismatch, Structure
from driftline.differ.lookups import Lookups
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, GROUP, LINK, MODE, OWNER, TYPE, Key, KeyPath
from driftline.schemas.observation import Document
from driftline.schemas.values import HIDDEN, UNMANAGED, Items, plain_text

DECLARED_ABSENT = "absent"
_MAX_DIFF_LINES = 200
_MAX_DIFF_WIDTH = 500
_MAX_DIFFED_PAIRS = 25_000_000
#: What has a meaning, and is no field.
_DIRECTIVE = re.compile(r"\A#(?:!|cloud-config|include).*|^[ \t]*export[ \t]+\w+(?==)", re.MULTILINE)
_SEALED_TAIL = re.compile("\0secret:[0-9a-f]*")


def file_mismatches(structure: Structure, record: Items, actual: Items, lookups: Lookups) -> Iterator[Mismatch]:
    """Where two files differ. Only what the record holds is compared: a golden directory has no owners."""
    if record.get(TYPE, UNMANAGED) not in (actual.get(TYPE), UNMANAGED):
        yield Mismatch(TYPE, record[TYPE], actual.get(TYPE))
        return
    for attribute in (MODE, OWNER, GROUP, LINK):
        if record.get(attribute, UNMANAGED) not in (actual.get(attribute), UNMANAGED):
            yield Mismatch(attribute, record[attribute], actual.get(attribute))
    if record.get(CONTENT, UNMANAGED) not in (actual.get(CONTENT), UNMANAGED):
        yield from _content_mismatches(structure, Mismatch(CONTENT, record[CONTENT], actual.get(CONTENT)), lookups)
    if fields := {attribute: value for attribute, value in record.items() if attribute not in FILE_ATTRIBUTES}:
        yield from _declared_field_mismatches(structure, fields, actual.get(CONTENT), lookups)


def _content_mismatches(structure: Structure, whole: Mismatch, lookups: Lookups) -> Iterator[Mismatch]:
    record, actual = (
        content and lookups.document(structure.resource, content) for content in (whole.record, whole.actual)
    )
    if not record or not actual:
        yield whole
        return
    exact = structure.rules.settings(Key(structure.resource, CONTENT)).compare == "exact"
    if record.digest == actual.digest:
        if exact or (record.text or "").startswith("#!"):  # A script does not run with a BOM or a CR.
            yield whole._replace(note="only line endings or the encoding changed")
        return
    if record.fields is None or actual.fields is None or record.format != actual.format:
        note = f"no longer parses as {actual.format}: {actual.error}" if _stopped_parsing(record, actual) else None
        yield whole._replace(note=note, diff=line_diff(record.text, actual.text))
        return
    before, after = dict(record.fields), dict(actual.fields)
    found = list(item_mismatches(structure._replace(strict=True), before, after, enclosed=True))
    yield from found
    if _reordered(record.order, actual.order):
        yield whole._replace(note="the order of its entries changed", diff=line_diff(record.text, actual.text))
    elif before == after and record.text and actual.text and _directives(record.text) != _directives(actual.text):
        note = "an `export`, or a comment that is a directive, changed"
        yield whole._replace(note=note, diff=line_diff(record.text, actual.text))
    elif before == after or (exact and not found):
        note = "only comments, spacing or layout changed"
        yield whole._replace(note=note, diff=line_diff(record.text, actual.text), cosmetic=not exact)


def no_longer_parses(resource: KeyPath, record: Items, actual: Items, lookups: Lookups) -> bool:
    """Whether a file has fields in the record, and a syntax error now."""
    if CONTENT not in record or CONTENT not in actual:
        return False
    before, after = (lookups.document(resource, side[CONTENT]) for side in (record, actual))
    return before is not None and after is not None and _stopped_parsing(before, after)


def _stopped_parsing(record: Document, actual: Document) -> bool:
    return record.fields is not None and actual.error is not None


def _declared_field_mismatches(
    structure: Structure, declared: Items, content: str | None, lookups: Lookups
) -> Iterator[Mismatch]:
    document = lookups.document(structure.resource, content) if content else None
    if document is None or document.fields is None:
        cause = document.error if document and document.error else "it has no known format"
        yield Mismatch(CONTENT, "(declared fields)", content, note=f"its fields cannot be read: {cause}")
        return
    mismatches = item_mismatches(structure, declared, dict(document.fields), enclosed=False)
    yield from (mismatch for mismatch in mismatches if mismatch.record is not None or mismatch.enclosed)


def with_line_diff(resource: KeyPath, mismatch: Mismatch, lookups: Lookups) -> Mismatch:
    """A mismatch with its line diff, for a source that reports a file's text, as Ansible does."""
    if mismatch.attribute[:1] != CONTENT:
        return mismatch
    record, actual = (
        lookups.document(resource, content) if content else None for content in (mismatch.record, mismatch.actual)
    )
    return mismatch._replace(diff=line_diff(record.text, actual.text)) if record and actual else mismatch


def _directives(text: str) -> set[str]:
    return {" ".join(found.split()) for found in _DIRECTIVE.findall(plain_text(text))}


def _reordered(record: tuple[KeyPath, ...], actual: tuple[KeyPath, ...]) -> bool:
    """Whether the entries that both sides have stand in another order."""
    before, after = Counter(record), Counter(actual)
    common = {entry for entry, count in before.items() if after[entry] == count}
    return [entry for entry in record if entry in common] != [entry for entry in actual if entry in common]


def line_diff(record: str | None, actual: str | None) -> str | None:
    if record is None or actual is None:
        return None
    before, after = (_lines(text) for text in (record, actual))
    if len(set(before) ^ set(after)) * max(len(before), len(after)) > _MAX_DIFFED_PAIRS:
        return "(too many lines changed to show)"
    lines = list(islice(unified_diff(before, after, "record", "actual", n=2, lineterm=""), _MAX_DIFF_LINES + 1))
    shown = [_SEALED_TAIL.sub(HIDDEN, line)[:_MAX_DIFF_WIDTH] for line in lines[:_MAX_DIFF_LINES]]
    if len(lines) > _MAX_DIFF_LINES:
        shown.append("(more lines follow)")
    return "\n".join(shown)


def _lines(text: str) -> list[str]:
    *lines, rest = plain_text(text).split("\n")
    return [*lines, rest, "\\ no newline at the end"] if rest else lines
