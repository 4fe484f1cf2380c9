"""TOML, with numbers and dates as they were typed."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from driftline.collector.formats.fields import Spot, Spots
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, show_attribute
from driftline.schemas.values import MAX_DEPTH, Node, storable

_PART = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_DOTTED = rf"{_PART}(?:[ \t]*\.[ \t]*{_PART})*"
_STATEMENT = re.compile(rf"[ \t]*(?:(\[\[?)[ \t]*({_DOTTED})[ \t]*\]|({_DOTTED})[ \t]*=)")
# Python's parser turns these into values that no longer show how they were typed.
_RESPELLED = re.compile(r"\b0[xob][0-9a-fA-F]|[0-9]_[0-9]|[=,\[]\s*(?:\+[0-9]|-0\b)|[0-9]:[0-9]{2}:[0-9]")


def parse_plain(text: str, **options: Any) -> dict[str, Any]:
    """As tomllib reads it, with errors that name the line."""
    try:
        return tomllib.loads(text, **options)
    except tomllib.TOMLDecodeError as error:
        cause, _, where = str(error).partition(" (at ")
        line = int(number[0]) if (number := re.search(r"\d+", where)) else text.count("\n") + 1
        keys = list(_keys(text))
        again = next((path for path, at in keys if at == line), None)
        first = next((at for path, at in keys if path == again), line)
        if again and first < line:
            raise ParseError(f"duplicate key {show_attribute(again)}: it is already on line {first}", line) from None
        raise ParseError(f"not valid TOML: {cause[0].lower()}{cause[1:]}", line) from None
    except RecursionError:
        raise ParseError(f"nested more than {MAX_DEPTH} levels deep") from None
    except ValueError:
        raise ParseError("not valid TOML: a number is too long") from None


def load(text: str) -> Node:
    tree = _to_node(parse_plain(text, parse_float=str), 0)
    if not _RESPELLED.search(text):
        return tree
    import tomlkit  # Keeps the text, at a tenth of the speed.

    try:
        return _to_node(tomlkit.parse(text), 0)
    except tomlkit.exceptions.TOMLKitError:
        return tree


def _to_node(value: Any, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise ParseError(f"nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {storable(str(name)): _to_node(member, depth + 1) for name, member in value.items()}
    if isinstance(value, list):
        return [_to_node(element, depth + 1) for element in value]
    if isinstance(value, str):
        return storable(str(value))
    return str(value.as_string()) if hasattr(value, "as_string") else str(value).lower()


def locate(text: str) -> Spots:
    return {path: Spot(line) for path, line in reversed(list(_keys(text)))}


def _keys(text: str) -> Iterator[tuple[KeyPath, int]]:
    """The tables and keys that begin a line. The tables of an array are numbered."""
    table: KeyPath = ()
    counts: dict[KeyPath, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if (match := _STATEMENT.match(line)) is None:
            continue
        parts = tuple(part.strip("\"'") for part in re.findall(_PART, match[2] or match[3]))
        if match[1] == "[[":
            counts[parts] = counts.get(parts, -1) + 1
            if counts[parts] == 0:
                yield parts, number
            table = (*parts, str(counts[parts]))
        elif match[1]:
            table = parts
        yield table if match[1] else table + parts, number
