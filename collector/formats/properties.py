"""Java properties. The dots of a name separate its segments."""

import re

from driftline.collector.formats.lines import DottedFormat
from driftline.collector.formats.statements import LineEntry, ends_in_backslash, statements
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node, encode, storable

_ENTRY = re.compile(r"\s*((?:[^\s=:\\]+|\\.?)*)\s*[=:]?\s*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_USUAL_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|[:=#!])")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}


class Properties(DottedFormat):
    name = "properties"
    paths = r".*\.properties"
    separator = "="
    repeatable = "(?!)"
    comment = "[#!].*"
    reads_bare_words = joins_lines = skips_cr = may_hold_json = True

    def entries(self, text: str) -> list[LineEntry]:
        """Spaces at the end of a value are part of it."""
        return [
            LineEntry(tuple(match[1].split(".")), match[2], statement.spot(match.start(2)), _unescaped(match[2]))
            for statement in statements(text, "#!", joiner="")
            if (match := _ENTRY.fullmatch(statement.text))
        ]

    def identity(self, name: KeyPath) -> str:
        return _unescaped(".".join(name))

    def literal(self, field: KeyPath, value: str) -> str:
        return storable(_ESCAPE.sub(_character, value))

    def quoted(self, field: KeyPath, value: str) -> str:
        """A value stays as it is if it has only the escapes that Java itself writes. Java may read Latin-1."""
        if "\\" in _USUAL_ESCAPE.sub("", value):
            value = value.replace("\\", "\\\\")
        return re.sub(r"[^\n\r -~]", lambda character: f"\\u{ord(character[0]):04x}", value)

    def spell(self, value: Node, like: str) -> str:
        """A value keeps the escapes that it brings. What would end it or be lost gets one."""
        text = encode(value).replace("\n", "\\n").replace("\r", "\\r")
        text = text + "\\" if ends_in_backslash(text) else text
        return "\\" + text if text.startswith(" ") else text


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPES.get(escape[1], escape[1])


def _unescaped(text: str) -> str:
    """A text without needless escapes. Java may read a file as Latin-1, so `\\u00e9` is not the same as `é`."""

    def spelled(escape: re.Match[str]) -> str:
        character = _character(escape)
        return character if character.isascii() and character != "\\" and escape[1] != "u" else escape[0].lower()

    return _ESCAPE.sub(spelled, text)


FORMAT = Properties()
