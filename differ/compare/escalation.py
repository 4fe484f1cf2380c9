"""Find in a change of a file what a preset calls critical wherever it happens, such as a new setuid bit."""

import re

from driftline.differ.compare.structure import Mismatch
from driftline.differ.lookups import Lookups
from driftline.schemas.keys import CONTENT, TYPE, Key, KeyPath
from driftline.schemas.rules import Rules
from driftline.schemas.values import Items, decode, scalars


def what_is_critical(rules: Rules, resource: KeyPath, mismatch: Mismatch, actual: Items, lookups: Lookups) -> list[str]:
    """What has happened, in the preset's words."""
    if mismatch.attribute in ((), TYPE):
        before, after = {}, _all_of(resource, actual, lookups)
    else:
        before, after = (
            dict(scalars(mismatch.attribute, decode(value))) if value else {}
            for value in (mismatch.record, mismatch.actual)
        )
    notes = (
        escalation.note
        for attribute, value in after.items()
        for escalation in rules.escalations(Key(resource, attribute))
        if actual.get(TYPE) in escalation.types and _gains(escalation.gains, before.get(attribute), value)
    )
    return list(dict.fromkeys(notes))


def _all_of(resource: KeyPath, items: Items, lookups: Lookups) -> Items:
    """A new file's attributes, with its fields in place of its checksum if they can be read."""
    document = lookups.whole_document(resource, items[CONTENT]) if CONTENT in items else None
    if document is None or document.fields is None:
        return items
    fields = (scalar for field, value in document.fields for scalar in scalars(field, decode(value)))
    return {attribute: value for attribute, value in (*items.items(), *fields) if attribute != CONTENT}


def _gains(expression: str, record: str | None, actual: str) -> bool:
    had = () if record is None else re.findall(expression, record)
    return any(found not in had for found in re.findall(expression, actual))
