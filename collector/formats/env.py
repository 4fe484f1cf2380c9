"""Files of NAME=value lines, as shells and dotenv read them."""

import re

from driftline.collector.formats.base import Spot
from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.statements import LineEntry
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import as_text
from driftline.schemas.values import Node, encode

_BLANK = re.compile(r"(?:\s+|#[^\n]*)*+")
_ASSIGNMENT = re.compile(
    r"""(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=((?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\\.|(?![ \t]#)[^\n])*+)""", re.DOTALL
)
# Quotes matter around anything that a shell expands: "$HOME" is not '$HOME'.
_NEEDLESS_QUOTES = re.compile(r""""([^"$`\\]*)"|'([^'$`\\]*)'""")


class Env(LineFormat):
    name = "env"
    paths = r".*\.env|(?:.*/)?(?:\.env\.[^/]*|environment|os-release|(?:default|sysconfig)/[^/.]*)"
    separator = "="
    reads_bare_words = True

    def entries(self, text: str) -> list[LineEntry]:
        entries, at, line = [], 0, 1
        while (blank := _BLANK.match(text, at)) and blank.end() < len(text):
            line += blank[0].count("\n")
            match = _ASSIGNMENT.match(text, blank.end())
            if match is None:
                raise ParseError("expected `NAME=value`", line)
            value, end = match[2].strip(), match.start(2) + len(match[2].rstrip())
            spot = Spot(line, match.start(), end - len(value), end)
            entries.append(LineEntry((match[1],), value[1:-1] if _NEEDLESS_QUOTES.fullmatch(value) else value, spot))
            at, line = match.end(), line + match[0].count("\n")
        return entries

    def barriers(self, entries: list[LineEntry]) -> set[KeyPath]:
        return {entry.name for entry in entries if "$" in as_text(entry.value)}

    def spell(self, value: Node, like: str) -> str:
        text = encode(value)
        if text.startswith(('"', "'")):
            return text
        if _NEEDLESS_QUOTES.fullmatch(like):
            return like[0] + text + like[0]
        return f'"{text}"' if re.search(r"[\s#;&|<>()]", text) else text  # A shell would read only the first word.


FORMAT = Env()
