"""Make a .infra, YAML, JSON or TOML text hold another tree, touching only the places that differ.

This is a best effort: anchors and odd layouts can defeat it, so callers parse the result before they trust it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from driftline.collector import formats
from driftline.collector.formats import infra
from driftline.collector.formats.fields import Spot
from driftline.collector.formats.toml import parse_plain
from driftline.reconcile.spelling import Quoted, ValueWriter, toml_value
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node, decode, encode

#: Where a part of the text starts and ends, and what takes its place.
_Splice = tuple[int, int, str]
_LINE_END = re.compile(r"[ \t]*[,;]?[ \t]*(?:(?:#|//).*)?$", re.MULTILINE)


class _Member(NamedTuple):
    """One entry of a map or a list, before and after."""

    path: KeyPath
    #: None in a list.
    name: str | None
    spot: Spot | None
    old: Node
    new: Node
    stays: bool


def tree_of(format_name: str, text: str) -> Node:
    """With each scalar that stands in quotes marked so."""
    tree = infra.load(text) if format_name == "infra" else formats.load_tree(format_name, text)
    spots = {} if format_name == "toml" else formats.locate(format_name, text)

    def marked(node: Node, path: KeyPath, typed: Any) -> Node:
        if isinstance(node, dict):
            return {name: marked(each, (*path, name), typed and typed.get(name)) for name, each in node.items()}
        if isinstance(node, list):
            return [marked(each, (*path, str(i)), typed and typed[i]) for i, each in enumerate(node)]
        in_quotes = path in spots and text.startswith(('"', "'"), spots[path].value_start)
        return Quoted(node) if node is not None and (in_quotes or isinstance(typed, str)) else node

    return marked(tree, (), parse_plain(text) if format_name == "toml" else None)


def unpacked(node: Node) -> Node:
    """The list or map inside a text of JSON; any other node as it is."""
    if isinstance(node, str) and isinstance(inside := decode(node), list | dict):
        with suppress(ParseError):
            return typed if (typed := tree_of("json", node)) == inside else inside
        return inside
    return node


def packed(node: Node, like: str | None = None) -> str:
    """A node as one value. Given the JSON that it replaces, all that is the same stays as it is written."""
    if isinstance(node, str):
        return node
    with suppress(ParseError):
        if like is not None and decode(edited := rewrite("json", like, node).rstrip("\n")) == node:
            return edited
    return ValueWriter("json").value(node, "")


def rewrite(format_name: str, text: str, new: Node) -> str:
    old = tree_of(format_name, text)
    if format_name == "toml":
        import tomlkit

        document = tomlkit.parse(text)
        _update_toml(document, old, new)
        return tomlkit.dumps(document)
    pieces, at = [], 0
    for start, end, replacement in sorted(_Splicer(format_name, text).root(old, new), key=lambda splice: splice[:2]):
        pieces += [text[at:start], replacement]
        at = max(at, end)
    return "".join(pieces) + text[at:]


def _update_toml(container: Any, old: Any, new: Any) -> None:
    before, after = (side if isinstance(side, dict) else dict(enumerate(side)) for side in (old, new))
    for name in reversed([name for name in before if name not in after]):
        del container[name]
    for name, value in after.items():
        if name not in before and isinstance(container, list):
            container.append(toml_value(value, None))
        elif name not in before or (value != before[name] and not _alike(value, before[name])):
            container[name] = toml_value(value, container[name] if name in before else None)
        elif value != before[name]:
            _update_toml(container[name], before[name], value)


def _alike(one: Node, other: Node) -> bool:
    return isinstance(one, dict | list) and type(one) is type(other)


class _Splicer:
    def __init__(self, format_name: str, text: str) -> None:
        self._format = format_name
        self._text = text
        self._writer = ValueWriter(format_name)
        # A YAML block scalar ends where the next entry begins.
        self._spots = {
            path: spot._replace(end=spot.value_start + len(text[spot.value_start : spot.end].rstrip()))
            for path, spot in formats.locate(format_name, text).items()
        }

    def root(self, old: Any, new: Any) -> Iterator[_Splice]:
        text = self._text
        ending = "\n" * (bool(text) and not text.endswith("\n"))
        if self._format == "infra":
            before, after = ({(k, n): body for k in side for n, body in side[k].items()} for side in (old, new))
            for path in before.keys() - after.keys():
                yield self._removal(self._spots[path])
            for path in before.keys() & after.keys():
                yield from self._value(path, self._spots[path], before[path], after[path], in_flow=False)
            added = "".join(self._writer.resource(path, after[path]) for path in after if path not in before)
            yield len(text), len(text), added and ending + added
        elif (splices := self._container((), old, new, text.lstrip().startswith(("{", "[")))) is not None:
            yield from splices
        elif self._format == "yaml" and not old and isinstance(new, dict) and "{" not in text:
            yield len(text), len(text), ending + "".join(self._writer.member(*m, "") + "\n" for m in new.items())
        else:
            yield 0, len(text), self._writer.value(new, "") + "\n"

    def _value(self, path: KeyPath, spot: Spot, old: Node, new: Node, in_flow: bool) -> Iterator[_Splice]:
        if old == new:
            return
        written = self._text[spot.value_start : spot.end]
        if (splices := self._container(path, old, new, in_flow or written.startswith(("{", "[")))) is not None:
            yield from splices
            return
        start, spelled = spot.value_start, self._writer.value(new, written, self._indent(spot))
        if self._format == "yaml" and (mismatch := re.search(r":(?:[ \t]*\n\s*)?\Z", self._text[spot.start : start])):
            start, spelled = spot.start + mismatch.start() + 1, f" {spelled}"
        yield start, spot.end, spelled

    def _members(self, path: KeyPath, old: Any, new: Any) -> list[_Member]:
        if isinstance(old, dict):
            return [
                _Member((*path, name), name, self._spots.get((*path, name)), old.get(name), new.get(name), name in new)
                for name in old | new
                if (*path, name) in self._spots or name not in old or old[name] != new.get(name)
            ]
        members = []
        matcher = SequenceMatcher(None, list(map(encode, old)), list(map(encode, new)), autojunk=False)
        for _, a, b, c, d in matcher.get_opcodes():
            for i, j in zip_longest(range(a, b), range(c, d)):
                inner = (*path, str(i))
                before, after = None if i is None else old[i], None if j is None else new[j]
                members.append(_Member(inner, None, self._spots.get(inner), before, after, j is not None))
        return members

    def _container(self, path: KeyPath, old: Node, new: Node, in_flow: bool) -> list[_Splice] | None:
        """None if no entry stays for the others to be placed by."""
        members = self._members(path, old, new) if _alike(old, new) else []
        kept = [member.spot for member in members if member.spot and member.stays]
        if not kept:
            return None
        is_list, is_infra = isinstance(old, list), self._format == "infra"
        commas = is_list if is_infra else in_flow
        splices: list[_Splice] = []
        previous: Spot | None = None
        for index, member in enumerate(members):
            if member.spot and member.stays:
                splices += self._value(member.path, member.spot, member.old, member.new, in_flow)
                previous = member.spot
            elif member.stays:
                splices.append(self._insertion(member, previous or kept[0], previous is None, commas))
            elif member.spot and not commas and self._has_own_lines(member.spot, is_list):
                splices.append(self._removal(member.spot))
            elif member.spot and previous:
                earlier = max(m.spot.end for m in members[:index] if m.spot and m.spot.end <= member.spot.start)
                splices.append((earlier, member.spot.end, ""))
            elif member.spot:
                splices.append((member.spot.start, kept[0].start, ""))
        return splices

    def _insertion(self, member: _Member, beside: Spot, before: bool, commas: bool) -> _Splice:
        lead, indent, is_list = self._lead(beside), self._indent(beside), member.name is None
        like = self._text[beside.value_start : beside.end] if self._format == "infra" else ""
        by_line = not commas and (self._format == "yaml" or self._has_own_lines(beside, is_list))
        spelled = self._writer.member(member.name, member.new, indent if by_line else None, like)
        if not by_line:
            separator = "," * commas + (f"\n{lead}" if not lead.strip() else " " if commas else "  ")
            at = beside.start if before else beside.end
            return at, at, spelled + separator if before else separator + spelled
        margin = " " * lead.rfind("-") + lead[lead.rfind("-") :] if is_list else indent
        if before:
            return beside.start, beside.start, f"{spelled}\n{margin}"
        at = self._line_end(beside)
        return at, at, f"\n{margin}{spelled}"

    def _removal(self, spot: Spot) -> _Splice:
        if not self._has_own_lines(spot, in_list=True):
            return spot.start, spot.end, ""
        start = spot.start - len(self._lead(spot))
        return (start - 1, self._line_end(spot), "") if start else (0, self._line_end(spot) + 1, "")

    def _lead(self, spot: Spot) -> str:
        return self._text[self._text.rfind("\n", 0, spot.start) + 1 : spot.start]

    def _indent(self, spot: Spot) -> str:
        return re.sub(r"\S", " ", self._lead(spot))

    def _line_end(self, spot: Spot) -> int:
        return end if (end := self._text.find("\n", spot.end)) >= 0 else len(self._text)

    def _has_own_lines(self, spot: Spot, in_list: bool) -> bool:
        return self._lead(spot).strip() in ("", "-" * in_list) and _LINE_END.match(self._text, spot.end) is not None
