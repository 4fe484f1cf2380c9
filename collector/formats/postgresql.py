"""postgresql.conf and the files that it includes. A comment may follow a value, and a text is in single quotes."""

import re

from driftline.collector.formats.assignments import Assignments
from driftline.collector.formats.ini import Ini
from driftline.collector.formats.spellings import Spelling
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

_STRING = re.compile(r"'[^'\\]*(?:(?:''|\\.)[^'\\]*)*'")
_BEFORE_COMMENT = re.compile(rf"(?:[^'#]+|{_STRING.pattern}|'.*)*")
#: A name, a whole number with its unit, or a fraction.
_BARE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|-?[0-9]+[A-Za-z]*|-?[0-9]*\.[0-9]+")


class Postgresql(Assignments):
    paths = r"(?:.*/)?(?:postgresql(?:\.auto)?\.conf|postgresql/.*/conf\.d/[^/]*\.conf)"
    repeatable = r"(?i)include\w*"
    multiline_quotes = Ini.multiline_quotes
    is_reader_known = True
    may_hold_json = False
    assignment = re.compile(r"([\w.]+)\s*=\s*(.*)|([\w.]+)\s+(.*)")

    def continues(self, line: str) -> bool:
        return False

    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        return Spelling(".".join(name).lower())

    def declared_field(self, spelled: KeyPath) -> KeyPath:
        """The file has no sections, so `auto_explain: {log_analyze: on}` means one name with a dot."""
        return super().declared_field((".".join(spelled),))

    def without_comment(self, value: str) -> str:
        before = _BEFORE_COMMENT.match(value)
        return before[0].rstrip() if before else value

    def literal(self, field: KeyPath, value: str) -> str:
        if not _STRING.fullmatch(value) or "\\" in value.replace("\\\\", ""):
            return value
        return value[1:-1].replace("''", "'").replace("\\\\", "\\")

    def quoted(self, field: KeyPath, value: str) -> str:
        if _BARE.fullmatch(value) or _STRING.fullmatch(value):
            return value
        return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"

    def statement(self, field: KeyPath, value: Node) -> str:
        return Ini.statement(self, field, value)


FORMAT = Postgresql()
