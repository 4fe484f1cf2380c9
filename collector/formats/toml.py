"""TOML, with numbers and dates as they were typed."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from driftline.collector.formats.base import Spot, Spots
from driftline.collector.formats.trees import TreeFormat, same_kind
from driftline.schemas.errors import ParseError, SkipFinding
from driftline.schemas.keys import KeyPath, show_attribute
from driftline.schemas.nodes import Quoted
from driftline.schemas.values import JSON_LITERAL, MAX_DEPTH, Node, storable

_PART = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_DOTTED = rf"{_PART}(?:[ \t]*\.[ \t]*{_PART})*"
_STATEMENT = re.compile(rf"[ \t]*(?:(\[\[?)[ \t]*({_DOTTED})[ \t]*\]|({_DOTTED})[ \t]*=)")
# Python's parser turns these into values that no longer show how they were typed.
_RESPELLED = re.compile(r"\b0[xob][0-9a-fA-F]|[0-9]_[0-9]|[=,\[]\s*(?:\+[0-9]|-0\b)|[0-9]:[0-9]{2}:[0-9]")


def parse_plain(text: str, **options: Any) -> dict[str, Any]:
    """A text as tomllib reads it, with errors that name the line."""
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


def _update(container: Any, old: Any, new: Any) -> None:
    before, after = (side if isinstance(side, dict) else dict(enumerate(side)) for side in (old, new))
    for name in reversed([name for name in before if name not in after]):
        del container[name]
    for name, value in after.items():
        if name not in before and isinstance(container, list):
            container.append(_value(value, None))
        elif name not in before or (value != before[name] and not same_kind(value, before[name])):
            container[name] = _value(value, container[name] if name in before else None)
        elif value != before[name]:
            _update(container[name], before[name], value)


def _value(node: Node, like: object) -> Any:
    import tomlkit

    if isinstance(node, dict):
        return {name: _value(member, None) for name, member in node.items()}
    if isinstance(node, list):
        return [_value(element, None) for element in node]
    if node is None:
        raise SkipFinding("TOML has no null")
    is_text = isinstance(like, str) or isinstance(node, Quoted)
    return tomlkit.value(node) if JSON_LITERAL.fullmatch(node) and not is_text else str(node)


def _with_quotes(node: Node, typed: Any) -> Node:
    if isinstance(node, dict):
        return {name: _with_quotes(member, typed and typed.get(name)) for name, member in node.items()}
    if isinstance(node, list):
        return list(map(_with_quotes, node, typed))
    return Quoted(node) if isinstance(typed, str) else node


class Toml(TreeFormat):
    name = "toml"
    paths = r".*\.toml"

    def load(self, text: str) -> Node:
        tree = _to_node(parse_plain(text, parse_float=str), 0)
        if not _RESPELLED.search(text):
            return tree
        import tomlkit  # Keeps the text, at a tenth of the speed.

        try:
            return _to_node(tomlkit.parse(text), 0)
        except tomlkit.exceptions.TOMLKitError:
            return tree

    def locate(self, text: str) -> Spots:
        return {path: Spot(line) for path, line in reversed(list(_keys(text)))}

    def tree(self, text: str) -> Node:
        return _with_quotes(self.load(text), parse_plain(text))

    def rewrite(self, text: str, new: Node) -> str:
        import tomlkit

        document = tomlkit.parse(text)
        _update(document, self.tree(text), new)
        return tomlkit.dumps(document)


FORMAT = Toml()
