"""php.ini and its drop-ins. Only `;` starts a comment, and a value without quotes is an expression."""

import re
from itertools import takewhile

from driftline.collector.formats.ini import Ini
from driftline.collector.formats.quoting import double_quoted, in_doubt, is_quoted
from driftline.collector.formats.spellings import Spelling
from driftline.collector.formats.statements import LineEntry, by_field
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

_FOR_ONE_PLACE = re.compile("(?i)PATH=|HOST=")
_BEFORE_COMMENT = re.compile(r"""(?:[^"';]+|"(?:[^"\\]+|\\.?)*"?|'[^']*'?)*""")
#: One word, or an expression such as `E_ALL & ~E_NOTICE`. PHP reads `none` and `null` as no value.
_BARE = re.compile(r"(?!(?i:none|null)\Z)[\w./-]*|(?=.*\bE_)(?:E_[A-Z_]+\b|[0-9 &|^~!()])+")


class Php(Ini):
    paths = r"(?:.*/)?(?:php(?:-\w+)?\.ini|\.user\.ini|php(?:[0-9.]*|\.d|-fpm\.d)/.*\.ini)"
    comment = ";.*"
    repeatable = r"(?:zend_)?extension|include|.*\[\]"
    multiline_quotes = "\"'"
    is_reader_known = has_dotted_names = True
    may_hold_json = False

    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        """PHP ignores sections, except those for one path or host."""
        return Spelling(repr(name) if _FOR_ONE_PLACE.match(name[0]) else name[-1])

    def entries_by_field(self, entries: list[LineEntry]) -> dict[KeyPath, list[LineEntry]]:
        """From the first section for one path or host on, no line is global, whatever heading follows."""
        everywhere = list(takewhile(lambda entry: not _FOR_ONE_PLACE.match(entry.name[0]), entries))
        fields = super().entries_by_field(everywhere)
        return fields | {f: fields.get(f, []) + own for f, own in by_field(entries[len(everywhere) :]).items()}

    def declared_field(self, spelled: KeyPath) -> KeyPath:
        """`PHP.memory_limit` may be declared flat, although other names have dots of their own."""
        if len(spelled) == 1 and spelled[0].startswith("PHP."):
            spelled = ("PHP", spelled[0].removeprefix("PHP."))
        return super().declared_field(spelled)

    def without_comment(self, value: str) -> str:
        before = _BEFORE_COMMENT.match(value)
        return before[0].rstrip() if before else value

    def literal(self, field: KeyPath, value: str) -> str:
        if is_quoted(value, "'"):
            return value[1:-1]
        if is_quoted(value, '"') and "${" not in value:
            return re.sub(r'\\([\\"$])', r"\1", value[1:-1])
        return value

    def quoted(self, field: KeyPath, value: str) -> str:
        if _BARE.fullmatch(value) or is_quoted(value):
            return value
        if "${" in value:
            raise in_doubt("`${` may be meant as a variable: declare the value with its quotes")
        return double_quoted(value)


FORMAT = Php()
