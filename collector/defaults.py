"""Read the defaults file: one key or pattern a line, optionally `= value`."""

import re

from driftline.schemas.defaults import Default
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import Style, unquote
from driftline.schemas.patterns import pattern_for
from driftline.schemas.traits import LayoutTraits
from driftline.system.decoding import parse_file

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_PATTERN = re.compile(rf'(?:\[(?:[^\]"]|{_QUOTED})*\]|\s+(?!\s|#|//)|[^\s=\[])*')
_COMMENT = re.compile(r"(?:^|\s)(?:#|//).*")
_QUOTED_VALUE = re.compile(rf"({_QUOTED}|'[^']*')\s*(?:(?:#|//).*)?")


def load_defaults(path: str, layout: LayoutTraits) -> list[Default]:
    return parse_file(path, lambda text: parse_defaults(text, layout))


def parse_defaults(text: str, layout: LayoutTraits) -> list[Default]:
    entries = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith(("#", "//")):
            try:
                entries.append(_entry(line, number, layout))
            except ParseError as error:
                raise ParseError(error.cause, number) from None
    return entries


def _entry(line: str, number: int, layout: LayoutTraits) -> Default:
    match = _PATTERN.match(line)
    assert match is not None
    key, rest = match[0].strip(), line[match.end() :].strip()
    if rest.startswith("["):
        raise ParseError("a bracket is not closed")
    if layout.style is Style.DOTTED and re.search(r"[\s:,;“”'\"]", re.sub(rf'\[(?:[^\]"]|{_QUOTED})*\]', "", key)):
        raise ParseError('expected `key` or `key = value`; write a name with spaces or punctuation as ["a b"]')
    pattern = pattern_for(layout, key)
    if not rest.startswith("="):
        return Default(pattern, None, number)
    if quoted := _QUOTED_VALUE.fullmatch(rest[1:].strip()):
        return Default(pattern, unquote(quoted[1]) if quoted[1][0] == '"' else quoted[1][1:-1], number)
    return Default(pattern, _COMMENT.sub("", rest[1:]).strip(), number)
