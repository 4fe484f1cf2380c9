"""Files of NAME=value lines, as shells and dotenv read them."""

import re
import shlex

from driftline.collector.formats.base import Spot, line_end
from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.statements import LineEntry
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node, encode

_BLANK = re.compile(r"(?:\s+|#[^\n]*)*")
_IN_QUOTES = re.compile(r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^']*'""", re.DOTALL)
_ASSIGNMENT = re.compile(
    rf"(export[ \t]+)?([A-Za-z_][\w.-]*)([ \t]*)=((?:\w+|{_IN_QUOTES.pattern}|\\.|(?![ \t]#)[^\n])*)", re.DOTALL
)
# Quotes matter around anything that a shell expands: "$HOME" is not '$HOME'.
_NEEDLESS_QUOTES = re.compile(r""""([^"$`\\]*)"|'([^'$`\\]*)'""")
_PLAIN_WORD = re.compile(r"[\w./:@%+,=-]*")
#: One word in which a shell expands nothing.
_CONSTANT = re.compile(rf"""{_PLAIN_WORD.pattern}(?:(?:'[^']*'|"[^"$`\\]*"|\\[^\n]){_PLAIN_WORD.pattern})*""")


class Env(LineFormat):
    name = "env"
    paths = r".*\.env|(?:.*/)?(?:\.env\.[^/]*|environment|os-release)"
    separator = "="
    repeatable = "(?!)"
    reads_bare_words = joins_lines = may_hold_json = True

    def entries(self, text: str) -> list[LineEntry]:
        entries, at, line = [], 0, 1
        while (blank := _BLANK.match(text, at)) and blank.end() < len(text):
            line += blank[0].count("\n")
            match = _ASSIGNMENT.match(text, blank.end())
            if match is None:
                raise ParseError("expected `NAME=value`", line)
            value, end = match[4].strip(), match.start(4) + len(match[4].rstrip())
            spot = Spot(line, match.start(), end - len(value), end)
            value = value[1:-1] if _NEEDLESS_QUOTES.fullmatch(value) else value
            entries.append(LineEntry((match[2],), value, spot, _exact(match)))
            at, line = match.end(), line + match[0].count("\n")
        return entries

    def context(self, text: str, entries: list[LineEntry]) -> dict[tuple[str, KeyPath], str]:
        exported = (entry for entry in entries if not text.startswith(f"{entry.name[0]}=", entry.spot.start))
        exports = {("an `export`", e.name): "yes" for e in exported if text.startswith("export", e.spot.start)}
        return super().context(text, entries) | exports

    def literal(self, field: KeyPath, value: str) -> str:
        return "".join(shlex.split(value)) if _CONSTANT.fullmatch(value) and not _PLAIN_WORD.fullmatch(value) else value

    def declared_value(self, value: str) -> str:
        """A field has its value without the quotes that change nothing."""
        return value[1:-1] if _NEEDLESS_QUOTES.fullmatch(value) else value

    def declarable(self, field: KeyPath, value: str) -> str:
        return shlex.quote(value) if _NEEDLESS_QUOTES.fullmatch(value) else super().declarable(field, value)

    def spell(self, value: Node, like: str) -> str:
        """A value that a shell reads back as it is, unless it brings quotes of its own around an expansion."""
        text = encode(value)
        if _IN_QUOTES.fullmatch(text) and not _NEEDLESS_QUOTES.fullmatch(text):
            return text
        if _NEEDLESS_QUOTES.fullmatch(like) and _NEEDLESS_QUOTES.fullmatch(quoted := like[0] + text + like[0]):
            return quoted
        if _PLAIN_WORD.fullmatch(text):
            return text
        return f'"{text}"' if _NEEDLESS_QUOTES.fullmatch(f'"{text}"') else shlex.quote(text)


def _exact(assignment: re.Match[str]) -> str:
    """One spelling for a value where its meaning is plain, and otherwise all that follows the name."""
    value = assignment[4].rstrip(" \t")
    if _NEEDLESS_QUOTES.fullmatch(value) and not assignment[3]:
        return shlex.quote(value[1:-1]) if value[1:-1] else ""
    if (_PLAIN_WORD.fullmatch(value) or re.fullmatch(r"""'[^']*'|"[^"`(]*\"""", value)) and not assignment[3]:
        return value
    start = assignment.start(3) if assignment[3] else assignment.start(4)
    return assignment.string[start : line_end(assignment.string, assignment.end())]


FORMAT = Env()
