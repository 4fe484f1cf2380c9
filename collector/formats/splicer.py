"""Make a text hold another tree, touching only the places that differ."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from driftline.collector.formats.base import Splice, Spot, Spots, line_end, line_start, spliced
from driftline.collector.formats.trees import same_kind
from driftline.collector.formats.value_writer import ValueWriter
from driftline.schemas.keys import KeyPath
from driftline.schemas.nodes import is_same
from driftline.schemas.values import Node, encode
from driftline.system.alignment import hunks, with_equal_parts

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


class Splicer:
    """Splices maps and lists whose entries are separated by commas. A format overrides what it does otherwise."""

    def __init__(self, text: str, spots: Spots, writer: ValueWriter) -> None:
        self.text = text
        self.writer = writer
        # A block scalar ends where the next entry begins.
        self.spots = {
            path: spot._replace(end=spot.value_start + len(text[spot.value_start : spot.end].rstrip()))
            for path, spot in spots.items()
        }

    def rewritten(self, old: Node, new: Node) -> str:
        splices = self.inside((), old, new, self.text.lstrip().startswith(("{", "[")))
        return self.anew(old, new) if splices is None else spliced(self.text, splices)

    def anew(self, old: Node, new: Node) -> str:
        """The text, where nothing of the old tree stays."""
        return self.writer.value(new, "") + "\n"

    def replacement(self, spot: Spot, spelled: str) -> Splice:
        return Splice(spot.value_start, spot.end, spelled)

    def has_commas(self, is_list: bool, in_flow: bool) -> bool:
        return in_flow

    def adds_a_line(self, beside: Spot, is_list: bool) -> bool:
        """Whether, among entries without commas, a new one gets a line of its own."""
        return self.has_own_lines(beside, is_list)

    def model(self, beside: Spot) -> str:
        """The value whose quotes a new entry takes after."""
        return ""

    def changed(self, path: KeyPath, spot: Spot, old: Node, new: Node, in_flow: bool) -> Iterator[Splice]:
        if is_same(old, new):
            return
        written = self.text[spot.value_start : spot.end]
        if (splices := self.inside(path, old, new, in_flow or written.startswith(("{", "[")))) is not None:
            yield from splices
            return
        yield self.replacement(spot, self.writer.value(new, written, self._indent(spot)))

    def _members(self, path: KeyPath, old: Any, new: Any) -> list[_Member]:
        if isinstance(old, dict):
            return [
                _Member((*path, name), name, self.spots.get((*path, name)), old.get(name), new.get(name), name in new)
                for name in old | new
                if (*path, name) in self.spots or name not in old or not is_same(old[name], new.get(name))
            ]
        members = []
        for a, b, c, d in with_equal_parts(hunks(list(map(encode, old)), list(map(encode, new))), len(old)):
            for i, j in zip_longest(range(a, b), range(c, d)):
                inner = (*path, str(i))
                before, after = None if i is None else old[i], None if j is None else new[j]
                members.append(_Member(inner, None, self.spots.get(inner), before, after, j is not None))
        return members

    def inside(self, path: KeyPath, old: Node, new: Node, in_flow: bool) -> list[Splice] | None:
        """The splices within a map or a list. None if no entry stays for the others to be placed by."""
        members = self._members(path, old, new) if same_kind(old, new) else []
        kept = [member.spot for member in members if member.spot and member.stays]
        if not kept:
            return None
        is_list = isinstance(old, list)
        commas = self.has_commas(is_list, in_flow)
        splices: list[Splice] = []
        previous: Spot | None = None
        #: Where the last entry so far ends, whether it stays or not.
        earlier = 0
        for member in members:
            if member.spot and member.stays:
                splices += self.changed(member.path, member.spot, member.old, member.new, in_flow)
                previous = member.spot
            elif member.stays:
                splices.append(self._insertion(member, previous or kept[0], previous is None, commas))
            elif member.spot and not commas and self.has_own_lines(member.spot, is_list):
                splices.append(self.removal(member.spot))
            elif member.spot and previous:
                splices.append(Splice(earlier, member.spot.end, ""))
            elif member.spot:
                splices.append(Splice(member.spot.start, kept[0].start, ""))
            earlier = member.spot.end if member.spot else earlier
        return splices

    def _insertion(self, member: _Member, beside: Spot, before: bool, commas: bool) -> Splice:
        lead, indent, is_list = self._lead(beside), self._indent(beside), member.name is None
        by_line = not commas and self.adds_a_line(beside, is_list)
        spelled = self.writer.member(member.name, member.new, indent if by_line else None, self.model(beside))
        if not by_line:
            separator = ", " if commas else "  "
            if not lead.strip():
                separator = f"{separator.strip()}\n{lead}"
            at = beside.start if before else beside.end
            return Splice(at, at, spelled + separator if before else separator + spelled)
        margin = " " * lead.rfind("-") + lead[lead.rfind("-") :] if is_list else indent
        if before:
            return Splice(beside.start, beside.start, f"{spelled}\n{margin}")
        at = line_end(self.text, beside.end)
        return Splice(at, at, f"\n{margin}{spelled}")

    def removal(self, spot: Spot) -> Splice:
        if not self.has_own_lines(spot, in_list=True):
            return Splice(spot.start, spot.end, "")
        start, end = line_start(self.text, spot.start), line_end(self.text, spot.end)
        return Splice(start - 1, end, "") if start else Splice(0, end + 1, "")

    def _lead(self, spot: Spot) -> str:
        return self.text[line_start(self.text, spot.start) : spot.start]

    def _indent(self, spot: Spot) -> str:
        return re.sub(r"\S", " ", self._lead(spot))

    def has_own_lines(self, spot: Spot, in_list: bool) -> bool:
        return (
            self._lead(spot).strip() in (("", "-") if in_list else ("",))
            and _LINE_END.match(self.text, spot.end) is not None
        )
