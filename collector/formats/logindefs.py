"""login.defs. Its names are in capitals, and none affects another."""

from driftline.collector.formats.keyword_lines import KeywordFormat, keyword_line
from driftline.collector.formats.statements import LineEntry, statements
from driftline.schemas.keys import KeyPath


class LoginDefs(KeywordFormat):
    name = "logindefs"
    paths = r"(?:.*/)?login\.defs"

    def entries(self, text: str) -> list[LineEntry]:
        """The shadow tools take a comment after a value for a part of it, which a declaration need not say."""
        lines = map(keyword_line, statements(text, "#"))
        return [
            LineEntry((line.keyword,), line.value, line.spot, f"= {line.rest}" if line.has_equals_sign else line.rest)
            for line in lines
        ]

    def identity(self, name: KeyPath) -> str:
        return name[0]

    def family(self, entry: LineEntry) -> str:
        return entry.name[0]


FORMAT = LoginDefs()
