"""JSON, with numbers as they were typed."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from driftline.collector.formats.base import Spots, Wanted
from driftline.collector.formats.splicer import Splicer
from driftline.collector.formats.trees import TreeFormat
from driftline.collector.formats.value_writer import ValueWriter
from driftline.schemas.errors import DuplicateKey, ParseError
from driftline.schemas.nodes import Bare
from driftline.schemas.values import JSON_LITERAL, MAX_DEPTH, Node, decode, storable

_REST_OF_NAME = re.compile(r'[^"]{0,500}"\s*:')
_FLAG = re.compile(r'"-[^"]*\Z')
_PAIRED = re.compile(r'"(?:@?value|#text|setting)\\*"')


class _RepeatedKey(Exception):
    pass


class Integer(str):
    """The text of a whole number, for a reader that must tell 0 from "0"."""

    __slots__ = ()


def load(text: str, integer: type[str] = str, bare: type[str] = str) -> Node:
    """`integer` is the type of whole numbers, and `bare` that of other numbers and of booleans."""
    try:
        return _to_node(
            json.loads(text, parse_int=integer, parse_float=bare, parse_constant=bare, object_pairs_hook=_unique), bare
        )
    except json.JSONDecodeError as error:
        raise ParseError(f"not valid JSON: {_cause(error)}", error.lineno) from None
    except RecursionError:
        raise ParseError(f"nested more than {MAX_DEPTH} levels deep") from None
    except _RepeatedKey as repeated:
        try:
            _as_yaml(text)
        except DuplicateKey:
            raise  # This one names the lines.
        except ParseError:
            pass
        raise DuplicateKey(f"duplicate key {storable(repeated.args[0])!r}") from None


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


def _to_node(parsed: Any, bare: type[str], depth: int = 0) -> Node:
    if isinstance(parsed, str):
        return storable(parsed)
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(parsed, dict):
        return {storable(name): _to_node(member, bare, depth + 1) for name, member in parsed.items()}
    if isinstance(parsed, list):
        return [_to_node(element, bare, depth + 1) for element in parsed]
    return None if parsed is None else bare(str(parsed).lower())


def _as_yaml(text: str) -> Spots:
    """Python's JSON parser keeps no positions. The YAML parser does, and reads JSON."""
    from driftline.collector.formats import yaml

    return yaml.FORMAT.locate(text.replace("\t", " "))


class _Writer(ValueWriter):
    bare = JSON_LITERAL

    def quoted(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    def name(self, name: str) -> str:
        return self.quoted(name)


class Json(TreeFormat):
    name = "json"
    paths = r".*\.(?:json|jsonld|tfstate)"

    def load(self, text: str) -> Node:
        return load(text)

    def typed(self, text: str) -> Node:
        return load(text, Bare, Bare)

    def may_be_names(self, text: str, places: Iterable[int]) -> bool:
        """A text may name a secret too: as a flag, or beside a member such as `value`."""
        places = list(places)
        if places and _PAIRED.search(text):
            return True
        return any(_REST_OF_NAME.match(text, at) or _FLAG.search(text, max(0, at - 200), at) for at in places)

    def locate(self, text: str) -> Spots:
        try:
            return _as_yaml(text)
        except ParseError:
            return {}

    def rewrite(self, text: str, new: Node) -> str:
        return Splicer(text, self.locate(text), _Writer()).rewritten(self.tree(text), new)

    def edits(self, text: str, wanted: Wanted) -> Iterator[str]:
        return super().edits(text or "{}", wanted)


FORMAT = Json()


def unpacked(node: Node) -> Node:
    """The list or map inside a text of JSON; any other node as it is."""
    if isinstance(node, str) and isinstance(inside := decode(node), list | dict):
        with suppress(ParseError):
            return typed if (typed := FORMAT.tree(node)) == inside else inside
        return inside
    return node


def packed(node: Node, like: str | None = None) -> str:
    """A node as one value. Given the JSON that it replaces, all that is the same stays as it is written."""
    if isinstance(node, str):
        return node
    with suppress(ParseError):
        if like is not None and decode(edited := FORMAT.rewrite(like, node).rstrip("\n")) == node:
            return edited
    return _Writer().value(node, "")
