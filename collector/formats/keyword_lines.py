"""What the formats of `keyword value` lines share."""

import re
from typing import NamedTuple

from driftline.collector.formats.base import Spot
from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.statements import LineEntry, Statement, single_spaced, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath

_LINE = re.compile(r"\s*([\w.-]+)(\s*=\s*|\s+|$)(.*)", re.DOTALL)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")


class KeywordLine(NamedTuple):
    keyword: str
    #: The words up to a comment, with single spaces.
    value: str
    spot: Spot
    has_equals_sign: bool
    #: All that follows the keyword, as it is written.
    rest: str


class KeywordFormat(LineFormat):
    """A keyword in any case, and words that are split at spaces. No comment may follow them."""

    separator = " "
    reads_bare_words = skips_cr = True
    #: The characters that start a comment line.
    comments = "#"

    def entries(self, text: str) -> list[LineEntry]:
        spelling: dict[str, str] = {}
        entries = []
        for statement in statements(text, self.comments):
            line = keyword_line(statement)
            name = spelling.setdefault(line.keyword.lower(), line.keyword)
            spot = line.spot._replace(end=max(line.spot.end, statement.start + len(statement.text.rstrip())))
            exact = statement.text if line.has_equals_sign else single_spaced(line.rest)
            entries.append(LineEntry((name,), " ".join(_WORD.findall(line.rest)), spot, exact))
        return entries

    def identity(self, name: KeyPath) -> str:
        return ".".join(name).lower()


def keyword_line(statement: Statement) -> KeywordLine:
    match = _LINE.fullmatch(statement.text)
    if match is None:
        raise ParseError("expected `keyword value`", statement.line)
    found = list(_WORD.finditer(statement.text, match.start(3)))
    comment = next((index for index, word in enumerate(found) if index and word[0].startswith("#")), None)
    found = found[:comment]
    spot = statement.spot(match.start(3), found[-1].end() if found else None)
    return KeywordLine(match[1], " ".join(word[0] for word in found), spot, "=" in match[2], match[3].rstrip(" \t"))
