"""Compare two files: their attributes, then their content by its meaning."""

from collections.abc import Iterator

from driftline.differ.compare.line_diff import line_diff
from driftline.differ.compare.meaning import (
    Parsed,
    change_beside_fields,
    change_of_written_form,
    declared_mismatches,
    field_mismatches,
)
from driftline.differ.compare.structure import Mismatch, Structure
from driftline.differ.lookups import Lookups
from driftline.schemas.documents import Document
from driftline.schemas.keys import (
    ACL,
    CAPABILITIES,
    CONTENT,
    EXTENDED,
    FILE_ATTRIBUTES,
    GROUP,
    LINK,
    MODE,
    OWNER,
    TYPE,
    Key,
    KeyPath,
)
from driftline.schemas.values import (
    NO_VALUE,
    UNMANAGED,
    Items,
    holds_secret,
    wanted_mode,
    winner_of,
    with_values_in_force,
    without_lines,
)

DECLARED_ABSENT = "absent"


def file_mismatches(structure: Structure, record: Items, actual: Items, lookups: Lookups) -> Iterator[Mismatch]:
    """Where two files differ. Only what the record holds is compared: a golden directory has no owners."""
    if record.get(TYPE, UNMANAGED) not in (actual.get(TYPE), UNMANAGED):
        yield Mismatch(TYPE, record[TYPE], actual.get(TYPE))
        return
    for attribute in (MODE, OWNER, GROUP, LINK):
        if record.get(attribute, UNMANAGED) not in (actual.get(attribute), UNMANAGED):
            if attribute == MODE and _fits_mode(record[MODE], actual.get(MODE)):
                continue
            yield Mismatch(attribute, record[attribute], actual.get(attribute))
    if record.get(CONTENT, UNMANAGED) not in (actual.get(CONTENT), UNMANAGED):
        yield from _content_mismatches(structure, Mismatch(CONTENT, record[CONTENT], actual.get(CONTENT)), lookups)
    if fields := {attribute: value for attribute, value in record.items() if attribute not in FILE_ATTRIBUTES}:
        yield from _declared_field_mismatches(structure, fields, actual, lookups)


def extended_mismatches(record: Items, actual: Items, named_only: bool) -> Iterator[Mismatch]:
    """Where extended attributes differ. Unless `named_only`, a file must not have one that the record lacks."""
    if record.get(TYPE, UNMANAGED) not in (actual.get(TYPE), UNMANAGED):
        return
    for attribute in EXTENDED:
        wanted, present = record.get(attribute, UNMANAGED if named_only else NO_VALUE), actual.get(attribute, NO_VALUE)
        if wanted not in (present, UNMANAGED) and not (named_only and attribute == ACL and _fits_acl(wanted, present)):
            yield Mismatch(attribute, wanted, present)


def _fits_mode(recorded: str, present: str | None) -> bool:
    return present is not None and wanted_mode(recorded, int(present, 8)) == int(present, 8)


def _fits_acl(declared: str, present: str) -> bool:
    """A declaration may leave out the entries that name nobody, which setfacl fills in by itself."""
    wanted, entries = set(declared.split(",")), set(present.split(","))
    return wanted <= entries and all("::" in entry for entry in entries - wanted)


def _content_mismatches(structure: Structure, whole: Mismatch, lookups: Lookups) -> Iterator[Mismatch]:
    """Bytes that differ are a finding, unless a rule ignores them. It is cosmetic only where that is proved."""
    record, actual = (
        content and lookups.document(structure.resource, content) for content in (whole.record, whole.actual)
    )
    if not record or not actual:
        yield whole
        return
    if record.remainder is not None and record.remainder == actual.remainder:
        return
    settings = structure.rules.settings(Key(structure.resource, CONTENT))
    only_saved_otherwise = record.digest == actual.digest

    def with_diff(note: str | None, cosmetic: bool = False) -> Mismatch:
        texts = (side.text and without_lines(side.text, settings.ignore_lines) for side in (record, actual))
        return whole._replace(note=note, diff=None if only_saved_otherwise else line_diff(*texts), cosmetic=cosmetic)

    if _stopped_parsing(record, actual):
        yield with_diff(f"no longer parses as {actual.format}: {actual.error}")
        return
    if record.fields is None or actual.fields is None:
        yield with_diff("its line ends or its encoding changed" if only_saved_otherwise else None)
        return
    if record.format != actual.format and not record.verbatim:
        yield with_diff(None)  # The record cannot be read again, and fields of two formats do not compare.
        return
    found = parsed_mismatches(structure, record, actual)
    yield from found
    if record.meaning is None or actual.meaning is None or record.format != actual.format:
        if not found:
            yield with_diff(None)
    elif note := change_beside_fields(record.meaning, actual.meaning):
        yield with_diff(note)
    elif not found and not record.meaning.is_strict:
        yield with_diff(None)
    elif note := change_of_written_form(record, actual, bool(found)):
        yield with_diff(note)
    elif not found:
        yield with_diff("only comments, spacing or layout changed", cosmetic=settings.compare != "exact")


def parsed_mismatches(structure: Structure, record: Document, actual: Document) -> list[Mismatch]:
    """The fields in which two texts differ that both parse."""
    structure = structure._replace(line_oriented=record.line_oriented and actual.line_oriented)
    sides = (Parsed(dict(side.fields or ()), side.meaning, side.spellings) for side in (record, actual))
    return [_hidden_if_masked_on_one_side(structure, mismatch) for mismatch in field_mismatches(structure, *sides)]


def _hidden_if_masked_on_one_side(structure: Structure, mismatch: Mismatch) -> Mismatch:
    """Hide a statement of which only one side has a masked secret.

    The other side may still contain that secret, if the edit removed only the word by which it was recognised.
    """
    if structure.line_oriented and mismatch.record and mismatch.actual:
        return mismatch._replace(hidden=holds_secret(mismatch.record) != holds_secret(mismatch.actual))
    return mismatch


def no_longer_parses(resource: KeyPath, record: Items, actual: Items, lookups: Lookups) -> bool:
    """Whether a file has fields in the record, and a syntax error now."""
    if CONTENT not in record or CONTENT not in actual:
        return False
    before, after = (lookups.document(resource, side[CONTENT]) for side in (record, actual))
    return before is not None and after is not None and _stopped_parsing(before, after)


def _stopped_parsing(record: Document, actual: Document) -> bool:
    return record.fields is not None and actual.error is not None


def _declared_field_mismatches(
    structure: Structure, declared: Items, actual: Items, lookups: Lookups
) -> Iterator[Mismatch]:
    content = actual.get(CONTENT)
    document = lookups.document(structure.resource, content) if content else None
    if document is None or document.fields is None:
        cause = document.error if document and document.error else "it has no known format"
        yield Mismatch(CONTENT, "(declared fields)", content, note=f"its fields cannot be read: {cause}")
        return
    fields = with_values_in_force(dict(document.fields), actual)
    literals = {field: literal for field, literal in document.literals if field not in actual}
    structure = structure._replace(line_oriented=document.line_oriented)
    for mismatch in declared_mismatches(structure, declared, fields, literals):
        note = winner_of(actual, mismatch.attribute) or mismatch.note
        yield _hidden_if_masked_on_one_side(structure, mismatch)._replace(note=note)


def with_line_diff(resource: KeyPath, mismatch: Mismatch, lookups: Lookups) -> Mismatch:
    """A mismatch with its line diff, for a source that reports a file's text, as Ansible does."""
    if mismatch.attribute[:1] != CONTENT:
        return mismatch
    record, actual = (
        lookups.document(resource, content) if content else None for content in (mismatch.record, mismatch.actual)
    )
    return mismatch._replace(diff=line_diff(record.text, actual.text)) if record and actual else mismatch


def described_file(resource: KeyPath, whole: Mismatch, record: Items, actual: Items, lookups: Lookups) -> Mismatch:
    """The mismatch of a file that is new or gone, with its owner, its mode and its text."""
    items = actual or record
    if items.get(TYPE) != "file":
        return whole
    named = {"owner": OWNER, "group": GROUP, "mode": MODE, "capabilities": CAPABILITIES}
    facts = [f"{word} {items[attribute]}" for word, attribute in named.items() if attribute in items]
    document = lookups.whole_document(resource, items[CONTENT]) if CONTENT in items else None
    text = document.text if document else None
    notes = (lookups.overrides(resource) if actual and document else None, ", ".join(facts))
    diff = line_diff("", text) if actual else line_diff(text, "")
    return whole._replace(note="; ".join(filter(None, notes)) or None, diff=diff or None)


def embedded_mismatches(structure: Structure, whole: Mismatch, lookups: Lookups) -> Iterator[Mismatch]:
    """Where two values differ that are files, as those of a ConfigMap are. Any other mismatch stays as it is."""
    file = (*structure.resource, *whole.attribute[1:])
    sides = (whole.record, whole.actual)
    documents = (value and len(whole.attribute) == 2 and lookups.document(file, value) for value in sides)
    is_hidden = structure.rules.settings(Key(structure.resource, whole.attribute)).is_sensitive
    if is_hidden or not all(isinstance(each, Document) and each.text is not None for each in documents):
        yield whole
        return
    for found in _content_mismatches(Structure(file, structure.rules), whole._replace(attribute=CONTENT), lookups):
        yield found._replace(attribute=(*whole.attribute, *(() if found.attribute == CONTENT else found.attribute)))
