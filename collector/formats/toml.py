"""TOML, with numbers and dates as they were typed."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from driftline.collector.formats.base import Spot, Spots
from driftline.collector.formats.statements import statements
from driftline.collector.formats.trees import TreeFormat, same_kind
from driftline.collector.formats.value_writer import as_json_literal
from driftline.schemas.errors import ParseError, SkipFinding
from driftline.schemas.keys import KeyPath, show_attribute
from driftline.schemas.nodes import Bare, Quoted, is_same
from driftline.schemas.values import JSON_LITERAL, MAX_DEPTH, Node, storable
from driftline.system.decoding import line_at

_PART = r"""(?:[\w-]+|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\n]*')"""
_DOTTED = rf"{_PART}(?:[ \t]*\.[ \t]*{_PART})*"
_STATEMENT = re.compile(rf"[ \t]*(?:(\[\[?)[ \t]*({_DOTTED})[ \t]*\]|({_DOTTED})[ \t]*=[ \t]*)")
_TOO_DEEP = re.compile(rf"(?m)(?:^(?:[ \t]*\[\[?)?|[{{,])[ \t]*(?:{_PART}[ \t]*\.[ \t]*){{{2 * MAX_DEPTH}}}")
_TOKEN = re.compile(
    r"""\"{3}(?:[^\\]|\\.?)*?(?:\"{3,5}|\Z)|'{3}.*?(?:'{3,5}|\Z)|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\n]*'?"""
    r"""|#[^\n]*|[^"'#\[\]{}\s]+|.""",
    re.DOTALL,
)
# Python's parser turns these into values that no longer show how they were typed.
_RESPELLED = re.compile(r"\b0[xob][0-9a-fA-F]|[0-9]_[0-9]|[=,\[]\s*(?:\+[0-9]|-0\b)|[0-9]:[0-9]{2}:[0-9]")


def parse_plain(text: str, **options: Any) -> dict[str, Any]:
    """A text as tomllib reads it, with errors that name the line."""
    if deep := _TOO_DEEP.search(text):  # tomllib would keep each prefix of such a key.
        raise ParseError(f"nested more than {MAX_DEPTH} levels deep", line_at(text, deep.start()))
    try:
        return tomllib.loads(text, **options)
    except tomllib.TOMLDecodeError as error:
        cause, _, where = str(error).partition(" (at ")
        line = int(number[0]) if (number := re.search(r"\d+", where)) else text.count("\n") + 1
        keys = [(path, spot.line) for path, spot in _keys(text)]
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


def _keys(text: str) -> Iterator[tuple[KeyPath, Spot]]:
    """The tables and keys that begin a line. The tables of an array are numbered."""
    table: KeyPath = ()
    counts: dict[KeyPath, int] = {}
    end = 0
    for statement in statements(text, "#"):
        if statement.start < end or (match := _STATEMENT.match(text, statement.start)) is None:
            continue
        end = match.end() if match[1] else _value_end(text, match.end())
        spot = Spot(statement.line, statement.start, match.end(), end)
        parts = tuple(part.strip("\"'") for part in re.findall(_PART, match[2] or match[3]))
        if match[1] == "[[":
            counts[parts] = counts.get(parts, -1) + 1
            if counts[parts] == 0:
                yield parts, spot
            table = (*parts, str(counts[parts]))
        elif match[1]:
            table = parts
        yield table if match[1] else table + parts, spot


def _update(container: Any, old: Any, new: Any) -> None:
    before, after = (side if isinstance(side, dict) else dict(enumerate(side)) for side in (old, new))
    for name in reversed([name for name in before if name not in after]):
        del container[name]
    for name, value in after.items():
        if name not in before and isinstance(container, list):
            container.append(_value(value, None))
        elif name not in before or (not is_same(value, before[name]) and not same_kind(value, before[name])):
            container[name] = _value(value, container[name] if name in before else None)
        elif not is_same(value, before[name]):
            _update(container[name], before[name], value)


def _value(node: Node, like: object) -> Any:
    import tomlkit

    if isinstance(node, dict):
        return {name: _value(member, None) for name, member in node.items()}
    if isinstance(node, list):
        return [_value(element, None) for element in node]
    if node is None:
        raise SkipFinding("TOML has no null")
    if isinstance(node, Bare) and (literal := as_json_literal(node)):
        return tomlkit.value(literal)
    is_text = isinstance(like, str) or isinstance(node, Quoted)
    return tomlkit.value(node) if JSON_LITERAL.fullmatch(node) and not is_text else str(node)


def _with_types(node: Node, typed: Any) -> Node:
    if isinstance(node, dict):
        return {name: _with_types(member, typed and typed.get(name)) for name, member in node.items()}
    if isinstance(node, list):
        return list(map(_with_types, node, typed))
    return Quoted(node) if isinstance(typed, str) else Bare(node)


def _value_end(text: str, start: int) -> int:
    """Where the value that starts at an offset ends. A list or a string may run over many lines."""
    depth, end = 0, start
    for token in _TOKEN.finditer(text, start):
        if depth <= 0 and token[0].startswith(("\n", "#")):
            break
        if token[0] in ("[", "{", "]", "}"):
            depth += 1 if token[0] in "[{" else -1
        if not token[0].isspace():
            end = token.end()
    return end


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
        return dict(reversed(list(_keys(text))))

    def typed(self, text: str) -> Node:
        return _with_types(self.load(text), parse_plain(text))

    def tree(self, text: str) -> Node:
        return self.typed(text)

    def rewrite(self, text: str, new: Node) -> str:
        import tomlkit

        document = tomlkit.parse(text)
        _update(document, self.tree(text), new)
        return tomlkit.dumps(document)


FORMAT = Toml()
