"""JSON, with numbers as they were typed."""

import json
from typing import Any

from driftline.collector.formats.fields import Spots
from driftline.schemas.errors import ParseError
from driftline.schemas.values import MAX_DEPTH, Node, storable


class _RepeatedKey(Exception):
    pass


class Integer(str):
    """For a reader that must tell 0 from "0"."""

    __slots__ = ()


def load(text: str, integer: type[str] = str) -> Node:
    try:
        return to_node(
            json.loads(text, parse_int=integer, parse_float=str, parse_constant=str, object_pairs_hook=_unique)
        )
    except json.JSONDecodeError as error:
        raise ParseError(f"not valid JSON: {_cause(error)}", error.lineno) from None
    except RecursionError:
        raise ParseError(f"nested more than {MAX_DEPTH} levels deep") from None
    except _RepeatedKey as repeated:
        try:
            _as_yaml(text)
        except ParseError as located:
            if located.cause.startswith("duplicate"):
                raise
        raise ParseError(f"duplicate key {storable(repeated.args[0])!r}") from None


def _cause(error: json.JSONDecodeError) -> str:
    ahead, behind = error.doc[error.pos : error.pos + 2], error.doc[: error.pos].rstrip()
    if ahead.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if ahead.startswith(("}", "]")) and behind.endswith(","):
        return "a comma before the closing bracket"
    return "it ends too early" if not ahead else error.msg.lower().removesuffix(" at")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise _RepeatedKey(name)
            seen.add(name)
    return members


def to_node(parsed: Any, depth: int = 0) -> Node:
    if isinstance(parsed, str):
        return storable(parsed)
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(parsed, dict):
        return {storable(name): to_node(member, depth + 1) for name, member in parsed.items()}
    if isinstance(parsed, list):
        return [to_node(element, depth + 1) for element in parsed]
    return None if parsed is None else str(parsed).lower()


def locate(text: str) -> Spots:
    try:
        return _as_yaml(text)
    except ParseError:
        return {}


def _as_yaml(text: str) -> Spots:
    """Python's JSON parser keeps no positions. The YAML parser does, and reads JSON."""
    from driftline.collector.formats import yaml

    return yaml.locate(text.replace("\t", " "))
