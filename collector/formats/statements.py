"""Split a text into statements, each with its place."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from driftline.collector.formats.base import Spot, field_path
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

#: The value of a name that stands alone.
SET = "(set)"


class Statement(NamedTuple):
    """One line, with the lines that continue it."""

    line: int
    start: int
    end: int
    text: str

    def spot(self, value_start: int, value_end: int | None = None) -> Spot:
        """The spot of this statement's value, given by its offsets in `text`. By default it runs to the end."""
        indent = len(self.text) - len(self.text.lstrip())
        end = self.end if value_end is None else self.start + value_end
        return Spot(self.line, self.start + indent, min(self.start + value_start, end), end)


class LineEntry(NamedTuple):
    """A name with its value. A section's heading has the value {}."""

    name: KeyPath
    value: Node
    spot: Spot
    #: The value as strictly as the file's program reads it, if `value` is looser than that.
    exact: str | None = None
    #: Where the statement ends, with all that it encloses, if that is after its value.
    end: int | None = None
    #: Whether the statement holds other settings too, so that an edit of this one must not remove it.
    is_shared: bool = False
    #: Whether `name` is that of a declared field, which the statement spells otherwise.
    is_respelled: bool = False


def statements(text: str, comments: str, joiner: str | None = None) -> Iterator[Statement]:
    """The lines that are neither blank nor comments. With `joiner`, a final backslash continues a line."""
    pieces: list[str] = []
    first_line = first_start = last_end = 0
    end = -1
    for number, line in enumerate(text.split("\n"), 1):
        start, end = end + 1, end + 1 + len(line)
        stripped = line.strip()
        is_comment = stripped.startswith(tuple(comments))
        if not pieces:
            if is_comment or not stripped:
                continue
            first_line, first_start = number, start
        elif is_comment and joiner:
            continue
        else:
            line = line.lstrip()
        last_end = end
        if joiner is None or not ends_in_backslash(line):
            yield Statement(first_line, first_start, end, "".join(pieces) + line)
            pieces.clear()
        elif line != "\\" or not pieces:
            pieces.append(line[:-1].rstrip(joiner) + joiner)
    if "".join(pieces).strip():
        yield Statement(first_line, first_start, last_end, "".join(pieces))


def ends_in_backslash(line: str) -> bool:
    """Whether the last character is a backslash that is not itself escaped."""
    return (len(line) - len(line.rstrip("\\"))) % 2 == 1


def likely_statements(text: str) -> Iterator[str]:
    """The statements of a `.conf` or `.cfg` file whose grammar is not known yet."""
    return (match[1] for match in re.finditer(r"^[ \t]*([^\s#;].*)", text, re.MULTILINE))


def single_spaced(text: str) -> str:
    """Words as a program splits them. Quotes and escapes may protect spaces, so with those the text stays as it is."""
    return text.strip(" \t") if re.search(r"""["'\\]""", text) else " ".join(text.split())


def words(text: str) -> frozenset[str]:
    """A table of names, written as a paragraph."""
    return frozenset(text.split())


def by_field(entries: Iterable[LineEntry]) -> dict[KeyPath, list[LineEntry]]:
    found: dict[KeyPath, list[LineEntry]] = {}
    for entry in entries:
        found.setdefault(field_path(entry.name), []).append(entry)
    return found


def field_value(own: list[LineEntry]) -> Node:
    """Several lines give a list. But a value that is only said again in another way is still one value."""
    is_said_again = any(entry.is_respelled or entry.is_shared for entry in own)
    if len(own) == 1 or (is_said_again and all(entry.value == own[0].value for entry in own)):
        return own[0].value
    return [entry.value for entry in own]
