"""The .infra record: `resource TYPE "NAME" { attribute = value ... }`."""

import re
import sys
from functools import lru_cache

from driftline.collector.formats.base import Splice, Spot, Spots, final_newline, spliced
from driftline.collector.formats.splicer import Splicer
from driftline.collector.formats.trees import TreeFormat
from driftline.collector.formats.value_writer import ValueWriter
from driftline.schemas.errors import ParseError, SkipFinding, nearest
from driftline.schemas.keys import KeyPath, show_attribute, unquote
from driftline.schemas.nodes import as_map
from driftline.schemas.observation import Resources
from driftline.schemas.values import MAX_DEPTH, Items, Node, declared_value, leaves, storable
from driftline.system.decoding import line_at

_SKIP = re.compile(r"(?:[\s\ufeff\u200b]+|(?:#|//)[^\n]*)*")
_QUOTED = re.compile(r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\n]*\'""")
_CURLY_QUOTES = "\u201c\u201d\u2018\u2019\u201e"
_NAME = re.compile(rf"""[^\s={{}}\[\]"'#,;{_CURLY_QUOTES}]+""")
_BARE = re.compile(rf"""[^\s={{}}\[\]"'#,;{_CURLY_QUOTES}](?:[^\s{{}}",;]+|[,;](?=[^\s}}]))*""")
_BARE_ELEMENT = re.compile(rf"""[^\s={{}}\[\]"'#,;{_CURLY_QUOTES}][^\s{{}}\]",]*""")
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_EQUALS_NEXT = re.compile(r"[ \t]*=")
# Most records are written by a program and hold nothing but this, which is read without tokenizing.
_PLAIN_PAIR = re.compile(r'(\w+) *= *"([^"\\\n]*)"')
_PLAIN_RESOURCE = re.compile(r'resource (\w+) "([\w-]+)" \{((?:\s*\w+ *= *"[^"\\\n]*")*)\s*\}')


@lru_cache(maxsize=8192)
def _attribute(name: str) -> KeyPath:
    return (name,)


class _Parser:
    def __init__(self, text: str, spots: Spots | None) -> None:
        self._text = text
        self._spots = spots
        self._at = 0
        #: Filled only while spots are noted.
        self.tree: dict[str, dict[str, Node]] = {}
        self._counted = (0, 1)

    def record(self) -> Resources:
        resources: Resources = {}
        starts: dict[KeyPath, int] = {}
        while self._peek():
            start = self._at
            name, items = self._plain_resource() or self._resource()
            if starts.setdefault(name, start) != start:
                raise self._duplicate(name, starts[name], start)
            if items:
                resources[name] = items
        return resources

    def _plain_resource(self) -> tuple[KeyPath, Items] | None:
        match = _PLAIN_RESOURCE.match(self._text, self._at) if self._spots is None else None
        if match is None:
            return None
        pairs = _PLAIN_PAIR.findall(match[3])
        items = {_attribute(name): value for name, value in pairs}
        if len(items) < len(pairs):
            return None
        self._at = match.end()
        return (sys.intern(match[1]), match[2]), items

    def _resource(self) -> tuple[KeyPath, Items]:
        start, line = self._at, self._line()
        word = _NAME.match(self._text, start)
        if word is None or word[0] != "resource":
            hint = nearest(word[0].lower(), ["resource"]) if word else ""
            raise self._error(f'expected `resource TYPE "NAME" {{ ... }}`{hint}')
        self._at = word.end()
        name = (self._name("the resource's type"), self._name("the resource's name"))
        if self._peek() != "{":
            raise self._error("expected `{` after the resource's name")
        body_start = self._at
        body = self._map(name)
        if self._spots is not None:
            self._spots[name] = Spot(line, start, body_start, self._at)
            self.tree.setdefault(name[0], {})[name[1]] = body
        return name, {path: declared_value(value) for path, value in leaves(body) if path}

    def _map(self, path: KeyPath) -> dict[str, Node]:
        opened = self._at
        self._at += 1
        members: dict[str, Node] = {}
        starts: dict[str, int] = {}
        while (character := self._peek()) != "}":
            if character in (",", ";"):
                self._at += 1
                continue
            start, line = self._at, self._line()
            name = self._name("an attribute's name") if character else "resource"
            if self._peek() != "=":
                if name == "resource":
                    raise ParseError("this `{` is never closed", line_at(self._text, opened))
                cause = "expected `name = value`; a value with spaces needs double quotes"
                raise ParseError(cause, line_at(self._text, start))
            if starts.setdefault(name, start) != start:
                raise self._duplicate((*path, name), starts[name], start)
            self._at += 1
            self._peek()
            value_start = self._at
            members[name] = self._value((*path, name), _BARE, start)
            if self._spots is not None:
                self._spots[(*path, name)] = Spot(line, start, value_start, self._at)
        self._at += 1
        return members

    def _value(self, path: KeyPath, bare: re.Pattern[str], start: int) -> Node:
        if len(path) > MAX_DEPTH:
            raise self._error(f"nested more than {MAX_DEPTH} levels deep")
        character = self._peek()
        if character == "{":
            return self._map(path)
        if character == "[":
            return self._list(path)
        if (text := self._quoted()) is not None:
            return text
        match = bare.match(self._text, self._at)
        if match is None or _EQUALS_NEXT.match(self._text, match.end()):
            raise ParseError(f"{show_attribute(path)} has no value", line_at(self._text, start))
        self._at = match.end()
        return None if match[0] == "null" else match[0]

    def _list(self, path: KeyPath) -> list[Node]:
        opened = self._at
        self._at += 1
        elements: list[Node] = []
        while (character := self._peek()) != "]":
            if character in ("", "}"):
                raise ParseError("this `[` is never closed", line_at(self._text, opened))
            if character == ",":
                self._at += 1
            else:
                inner, start, line = (*path, str(len(elements))), self._at, self._line()
                elements.append(self._value(inner, _BARE_ELEMENT, start))
                if self._spots is not None:
                    self._spots[inner] = Spot(line, start, start, self._at)
        self._at += 1
        return elements

    def _quoted(self) -> str | None:
        character = self._peek()
        if character and character in _CURLY_QUOTES:
            raise self._error('a curly quote, as word processors type it: use a straight "')
        if character not in ('"', "'"):
            return None
        match = _QUOTED.match(self._text, self._at)
        if match is None:
            raise self._error("a quote is not closed on its line")
        self._at = match.end()
        if character == "'":
            return match[0][1:-1]
        # A backslash that begins no escape is a backslash, as in "C:\data" or "\d+".
        return storable(unquote(re.sub(r'\\(["\\nrt]|u[0-9a-fA-F]{4})|\\', _keep_escape, match[0])))

    def _name(self, what: str) -> str:
        if (text := self._quoted()) is not None:
            if not text:
                raise self._error(f"{what} is empty")
            return text
        match = _NAME.match(self._text, self._at)
        if match is None:
            raise self._error(f"expected {what}")
        self._at = match.end()
        return match[0]

    def _peek(self) -> str:
        skipped = _SKIP.match(self._text, self._at)
        assert skipped is not None
        self._at = skipped.end()
        return self._text[self._at : self._at + 1]

    def _line(self) -> int:
        offset, line = self._counted
        self._counted = self._at, line + self._text.count("\n", offset, self._at)
        return self._counted[1]

    def _error(self, cause: str) -> ParseError:
        return ParseError(cause, self._line())

    def _duplicate(self, path: KeyPath, first: int, second: int) -> ParseError:
        cause = f"duplicate key {show_attribute(path)}: it is already on line {line_at(self._text, first)}"
        return ParseError(cause, line_at(self._text, second))


def _keep_escape(match: re.Match[str]) -> str:
    return match[0].lower() if match[1] else "\\\\"


def parse(text: str) -> Resources:
    return _Parser(text, None).record()


class _Writer(ValueWriter):
    assignment = " = "

    def quoted(self, text: str) -> str:
        return '"' + "".join(_ESCAPES.get(c) or (c if c >= " " else f"\\u{ord(c):04x}") for c in text) + '"'


class _Splicer(Splicer):
    def rewritten(self, old: Node, new: Node) -> str:
        before, after = _bodies(old), _bodies(new)
        splices = [self.removal(self.spots[path]) for path in before.keys() - after.keys()]
        for path in before.keys() & after.keys():
            splices += self.changed(path, self.spots[path], before[path], after[path], in_flow=False)
        if added := "".join(self._resource(path, body) for path, body in after.items() if path not in before):
            splices.append(Splice(len(self.text), len(self.text), final_newline(self.text) + added))
        return spliced(self.text, splices)

    def _resource(self, path: KeyPath, body: Node) -> str:
        lines = "".join(f"  {self.writer.member(name, node, None)}\n" for name, node in as_map(body).items())
        return f"\nresource {self.writer.name(path[0])} {self.writer.quoted(path[1])} {{\n{lines}}}\n"

    def has_commas(self, is_list: bool, in_flow: bool) -> bool:
        return is_list

    def model(self, beside: Spot) -> str:
        return self.text[beside.value_start : beside.end]


def _bodies(tree: Node) -> dict[KeyPath, Node]:
    """Each resource's attributes, by its type and name."""
    types = as_map(tree)
    bodies: dict[KeyPath, Node] = {(kind, name): body for kind in types for name, body in as_map(types[kind]).items()}
    if not all(isinstance(part, dict) for part in (*types.values(), *bodies.values())):
        raise SkipFinding("a .infra record can hold only TYPE.NAME.attribute")
    return bodies


class Infra(TreeFormat):
    """A format of records only: no watched file is read in it."""

    name = "infra"

    def load(self, text: str) -> Node:
        """A tree of types, names and attributes."""
        parser = _Parser(text, {})
        parser.record()
        return dict(parser.tree)

    def locate(self, text: str) -> Spots:
        spots: Spots = {}
        _Parser(text, spots).record()
        return spots

    def resources(self, text: str) -> Resources:
        return parse(text)

    def rewrite(self, text: str, new: Node) -> str:
        return _Splicer(text, self.locate(text), _Writer()).rewritten(self.tree(text), new)


FORMAT = Infra()
