"""login.defs. Its names are in capitals."""

from driftline.collector.formats.keyword_lines import KeywordFormat, keyword_line
from driftline.collector.formats.quoting import in_doubt, is_quoted
from driftline.collector.formats.statements import LineEntry, statements
from driftline.schemas.keys import KeyPath


class LoginDefs(KeywordFormat):
    name = "logindefs"
    paths = r"(?:.*/)?login\.defs"
    switches = "`yes` or `no`"
    repeatable = "(?!)"

    def entries(self, text: str) -> list[LineEntry]:
        """The shadow tools take a comment after a value for a part of it, which a declaration need not say."""
        lines = map(keyword_line, statements(text, "#"))
        return [
            LineEntry((line.keyword,), line.value, line.spot, f"= {line.rest}" if line.has_equals_sign else line.rest)
            for line in lines
        ]

    def identity(self, name: KeyPath) -> str:
        return ".".join(name)

    def literal(self, field: KeyPath, value: str) -> str:
        return value[1:-1] if is_quoted(value, '"') else value

    def quoted(self, field: KeyPath, value: str) -> str:
        if '"' in self.literal(field, value):
            raise in_doubt("a quote ends a value")
        return value


FORMAT = LoginDefs()
