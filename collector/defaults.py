"""Read the defaults file: one key or pattern a line, optionally `= value`."""

import re

from driftline.schemas.defaults import Default
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import Style, unquote
from driftline.schemas.patterns import Pattern
from driftline.system.decoding import parse_file

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_PATTERN = re.compile(rf'(?:\[(?:[^\]"]|{_QUOTED})*\]|\s+(?!\s|#|//)|[^\s=\[])*')
_COMMENT = re.compile(r"(?:^|\s)(?:#|//).*")
_QUOTED_VALUE = re.compile(rf"({_QUOTED}|'[^']*')\s*(?:(?:#|//).*)?")


def load_defaults(path: str, style: Style) -> list[Default]:
    return parse_file(path, lambda text: parse_defaults(text, style))


def parse_defaults(text: str, style: Style) -> list[Default]:
    entries = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith(("#", "//")):
            try:
                entries.append(_entry(line, number, style))
            except ParseError as error:
                raise ParseError(error.cause, number) from None
    return entries


def _entry(line: str, number: int, style: Style) -> Default:
    match = _PATTERN.match(line)
    assert match is not None
    key, rest = match[0].strip(), line[match.end() :].strip()
    if rest.startswith("["):
        raise ParseError("a bracket is not closed")
    if style is Style.DOTTED and re.search(r"[\s:,;“”'\"]", re.sub(rf'\[(?:[^\]"]|{_QUOTED})*\]', "", key)):
        raise ParseError('expected `key` or `key = value`; write a name with spaces or punctuation as ["a b"]')
    if not rest.startswith("="):
        return Default(Pattern(style, key), None, number)
    if quoted := _QUOTED_VALUE.fullmatch(rest[1:].strip()):
        return Default(Pattern(style, key), unquote(quoted[1]) if quoted[1][0] == '"' else quoted[1][1:-1], number)
    return Default(Pattern(style, key), _COMMENT.sub("", rest[1:]).strip(), number)
