"""Files of NAME=value lines, as shells and dotenv read them."""

import re

from driftline.collector.formats.fields import Fields, from_entries
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node
from driftline.system.decoding import line_at

_BLANK = re.compile(r"(?:\s+|#[^\n]*)*+")
_ASSIGNMENT = re.compile(
    r"""(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=((?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\\.|(?![ \t]#)[^\n])*+)""", re.DOTALL
)
# Quotes matter around anything that a shell expands: "$HOME" is not '$HOME'.
_NEEDLESS_QUOTES = re.compile(r""""([^"$`\\]*)"|'([^'$`\\]*)'""")


def parse_env(text: str) -> Fields:
    entries: list[tuple[KeyPath, Node]] = []
    at = 0
    while (blank := _BLANK.match(text, at)) and blank.end() < len(text):
        match = _ASSIGNMENT.match(text, blank.end())
        if match is None:
            raise ParseError("expected `NAME=value`", line_at(text, blank.end()))
        value = match[2].strip()
        entries.append(((match[1],), value[1:-1] if _NEEDLESS_QUOTES.fullmatch(value) else value))
        at = match.end()
    return from_entries(entries, lambda _, value: "$" in str(value))
