"""Load what `patterns.toml` says of secrets. Nothing is read or compiled until it is needed."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("patterns.toml").read_text(encoding="utf-8"))


@cache
def listed_words(name: str) -> frozenset[str]:
    return frozenset(_table()[name].split())


@cache
def listed_expression(name: str) -> re.Pattern[str]:
    return re.compile(_table()[name], re.DOTALL)


def patterns_for(lowered: bytes) -> Iterator[re.Pattern[str]]:
    """The expressions worth trying on a text, which is given in lower case."""
    for hints, expression in _patterns():
        if any(map(lowered.__contains__, hints)):
            yield re.compile(expression)


@cache
def _patterns() -> list[tuple[list[bytes], str]]:
    return [([hint.encode() for hint in each["hints"]], each["expression"]) for each in _table()["pattern"]]
