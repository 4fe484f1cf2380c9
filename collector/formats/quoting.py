"""Quotes as most programs read them. A declared value that is wholly in quotes is written as it is."""

import re

from driftline.schemas.errors import SkipFinding

_DOUBLE = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_QUOTED = re.compile(rf"{_DOUBLE}|'[^']*'")
_BALANCED = re.compile(rf"""[^"'\\]*(?:(?:{_QUOTED.pattern}|\\.)[^"'\\]*)*""")
_PLAIN_WORD = re.compile(r"""[^\s"'\\#;{}=,!]+""")


def is_quoted(value: str, quotes: str = "\"'") -> bool:
    """Whether a value is one string, in one of these quotes."""
    return value.startswith(tuple(quotes)) and _QUOTED.fullmatch(value) is not None


def double_quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def unquoted(value: str) -> str:
    """What stands in a value's quotes. A value with an escape on which programs disagree stays as it is."""
    if not is_quoted(value):
        return value
    inside = value[1:-1]
    if "\\" not in inside:
        return inside
    plain = re.sub(r"\\(.)", r"\1", inside)
    return plain if double_quoted(plain) == value else value


def as_one_word(value: str) -> str:
    """A value for a program that splits its lines into words."""
    return value if _PLAIN_WORD.fullmatch(value) or is_quoted(value) else double_quoted(value)


def as_words(value: str) -> str:
    """A value of several words, which brings its own quotes."""
    if not _BALANCED.fullmatch(value):
        raise SkipFinding("the declared value leaves a quote open, or ends in a backslash")
    return value


def outside_quotes(value: str) -> str:
    return re.sub(rf"{_QUOTED.pattern}|\\.", "", value)


def in_doubt(cause: str) -> SkipFinding:
    return SkipFinding(f"its program may read the declared value otherwise, because {cause}")
