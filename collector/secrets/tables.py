"""Load the words and patterns of `patterns.toml`. Nothing is read or compiled until it is needed.

A *hint* is a short substring, such as "pass", without which a name or a pattern cannot match.
"""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

#: Used in place of a pattern's number, for the hints of secrets' names.
_NAMES = -1
#: How many characters before a hint are searched for the start of its line.
_LONGEST_LEAD = 1000


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("patterns.toml").read_text(encoding="utf-8"))


@cache
def listed_words(name: str) -> frozenset[str]:
    return frozenset(_table()[name].split())


@cache
def listed_expression(name: str) -> re.Pattern[str]:
    return re.compile(_table()[name], re.DOTALL)


class Hits(NamedTuple):
    """Where the hints of a text are."""

    #: The offsets of the hints that may be part of a secret's name.
    of_names: list[int]
    #: The offsets of each pattern's hints, by the pattern's number.
    of_patterns: dict[int, list[int]]


@cache
def _hints() -> tuple[BytesAhoCorasick, list[list[int]]]:
    """All hints, to be found in one pass, and for each the patterns that it is for."""
    users: dict[str, list[int]] = {hint: [_NAMES] for hint in listed_words("hints")}
    for number, pattern in enumerate(_table()["pattern"]):
        for hint in pattern["hints"]:
            users.setdefault(hint, []).append(number)
    return BytesAhoCorasick([hint.encode() for hint in users], implementation=Implementation.DFA), list(users.values())


def hits_in(text: str) -> Hits:
    lowered = text.encode("ascii", "replace").lower()  # One byte for each character, so the offsets are the same.
    finder, users = _hints()
    found: dict[int, list[int]] = {}
    for hint, at, _ in finder.find_matches_as_indexes(lowered, overlapping=True):
        for user in users[hint]:
            found.setdefault(user, []).append(at)
    return Hits(sorted(found.pop(_NAMES, ())), found)


@cache
def _pattern(number: int) -> tuple[re.Pattern[str], str | None]:
    pattern = _table()["pattern"][number]
    return re.compile(pattern["expression"]), pattern.get("starts")


def needs_password_like_value(number: int) -> bool:
    return bool(_table()["pattern"][number].get("made_up"))


def matches_of(number: int, text: str, places: list[int]) -> Iterator[re.Match[str]]:
    """What a pattern finds in a text that has its hints at these places."""
    expression, starts = _pattern(number)
    if starts is None:
        yield from expression.finditer(text)
        return
    done = 0
    for at in sorted(places):
        if starts == "line":
            at = text.rfind("\n", max(0, at - _LONGEST_LEAD), at) + 1
        if at >= done:
            match = expression.match(text, at)
            done = match.end() if match else at + 1
            if match:
                yield match
