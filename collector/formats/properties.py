"""Java properties. The dots of a name separate its segments."""

import re

from driftline.collector.formats.lines import DottedFormat
from driftline.collector.formats.statements import LineEntry, statements

_ENTRY = re.compile(r"\s*((?:[^\s=:\\]|\\.?)*+)\s*[=:]?\s*(.*)", re.DOTALL)


class Properties(DottedFormat):
    name = "properties"
    paths = r".*\.properties"
    separator = "="
    reads_bare_words = True

    def entries(self, text: str) -> list[LineEntry]:
        """Spaces at the end of a value are part of it."""
        return [
            LineEntry(tuple(match[1].split(".")), match[2], statement.spot(match.start(2)))
            for statement in statements(text, "#!", joiner="")
            if (match := _ENTRY.fullmatch(statement.text))
        ]


FORMAT = Properties()
