"""Java properties. The dots of a name separate its segments."""

import re

from driftline.collector.formats.fields import Fields, from_entries, statements

_ENTRY = re.compile(r"\s*((?:[^\s=:\\]|\\.?)*+)\s*[=:]?\s*(.*)", re.DOTALL)


def parse_properties(text: str) -> Fields:
    """Spaces at the end of a value are part of it."""
    matches = filter(None, (_ENTRY.fullmatch(line) for _, line in statements(text, "#!", joiner="")))
    return from_entries(((tuple(match[1].split(".")), match[2]) for match in matches), lambda _, __: False)
