"""What the formats with one statement on a line share: each entry knows its place, so an edit is exact."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from driftline.collector.formats.base import (
    Fields,
    Format,
    Splice,
    Spots,
    Wanted,
    field_path,
    final_newline,
    line_end,
    line_start,
    spliced,
    spot_path,
)
from driftline.collector.formats.statements import LineEntry
from driftline.schemas.documents import Meaning
from driftline.schemas.keys import KeyPath, bare_name
from driftline.schemas.nodes import ABSENT, item_over
from driftline.schemas.values import Node, decode, encode

#: A program with a fixed buffer reads the rest of a longer line, even of a comment, as a statement.
_LONGEST_SAFE_LINE = 1000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_UNUSUAL_SPACE = re.compile(r"[^\S \t]|[\u200b\ufeff]")


class LineFormat(Format):
    #: What stands between a name and its value in a new statement.
    separator = " = "
    #: Whether `entries` knows what a backslash at the end of a line does.
    joins_lines = False

    @abstractmethod
    def entries(self, text: str) -> list[LineEntry]:
        """The statements of a text, in their order."""

    def identity(self, name: KeyPath) -> str:
        """The name under which the file's program knows an entry, whichever way it is spelled."""
        return repr(name)

    def family(self, entry: LineEntry) -> str | None:
        """Entries of different families cannot affect each other, so they may swap. None may affect any other."""
        return None

    def families(self, entries: list[LineEntry]) -> Iterable[str | None]:
        return map(self.family, entries)

    def context(self, text: str, entries: list[LineEntry]) -> dict[tuple[str, KeyPath], str]:
        """What counts although no entry holds it. Programs differ most in what they take for a space or a line."""
        odd = [line for line in text.split("\n") if len(line) > _LONGEST_SAFE_LINE or _is_odd(line)]
        continued = [] if self.joins_lines else re.findall(r"(?m)^.*\\[ \t]*\n.*", text)
        return {
            ("a line with an unusual space, a control character or great length", ()): "\n".join(odd),
            ("a line that ends in a backslash, or the one after it", ()): "\n".join(continued),
        }

    def literal(self, value: str) -> str:
        """A value without the quotes and escapes of this format, as a declaration may give it."""
        return value

    def section_of(self, field: KeyPath) -> KeyPath:
        return ()

    def heading(self, section: KeyPath) -> str | None:
        """The line that opens a section, if the format can have this one."""
        return None

    def spell(self, value: Node, like: str) -> str:
        """A value as it is written in place of `like`."""
        return encode(value)

    def statement(self, field: KeyPath, value: Node) -> str:
        name = ".".join(map(bare_name, field[len(self.section_of(field)) :]))
        return name + self.separator + self.spell(value, "")

    def parse(self, text: str) -> Fields:
        """The fields of a text. A repeated name becomes a list, so its order is kept."""
        entries = self.entries(text)
        filled = {self.section_of(entry.name) for entry in entries if entry.value != {}}
        fields, literals, exact, spellings = {}, {}, {}, Counter[str]()
        for field, own in _by_field(entries).items():
            if own[0].value == {} and own[0].name in filled:
                continue
            fields[field] = encode(_value_of(own))
            if len(own) == 1 and (literal := self.literal(fields[field])) != fields[field]:
                literals[field] = literal
            identity = self.identity(own[0].name)
            spellings[identity] += 1  # Of two spellings of one name, it matters which comes first.
            values = (encode(entry.value) if entry.exact is None else entry.exact for entry in own)
            exact[field] = (f"{identity} {spellings[identity]}", "\n".join(values))
        sequence = tuple(zip((self.identity(entry.name) for entry in entries), self.families(entries), strict=True))
        return Fields(fields, Meaning(exact, sequence, self.context(text, entries)), literals)

    def locate(self, text: str) -> Spots:
        spots: Spots = {}
        for field, own in _by_field(self.entries(text)).items():
            spots[spot_path(field)] = own[0].spot
            if len(own) > 1:
                spots |= {(*spot_path(field), str(index)): entry.spot for index, entry in enumerate(own)}
        return spots

    def edits(self, text: str, wanted: Wanted) -> Iterator[str]:
        editor = _LineEditor(self, text + final_newline(text))
        fields = dict.fromkeys(editor.field_at(change.attribute) for change in wanted.changes)
        ways = [found for field in fields if (found := list(editor.ways(field, wanted)))]
        if len(ways) > 1:
            yield spliced(editor.text, (splice for found in ways for splice in found[0]))
        for splices in ways[0] if ways else ():
            yield spliced(editor.text, splices)


class DottedFormat(LineFormat):
    """A format in which the dots of a name separate its segments."""

    def declared_field(self, spelled: KeyPath) -> KeyPath:
        """`net.ipv4.ip_forward: 0` may be declared flat."""
        return tuple(".".join(spelled).split("."))


def _is_odd(line: str) -> bool:
    is_comment = line.lstrip(" \t").startswith("#")
    return bool(_CONTROL.search(line) or (not is_comment and _UNUSUAL_SPACE.search(line)))


def _by_field(entries: list[LineEntry]) -> dict[KeyPath, list[LineEntry]]:
    found: dict[KeyPath, list[LineEntry]] = {}
    for entry in entries:
        found.setdefault(field_path(entry.name), []).append(entry)
    return found


def _value_of(own: list[LineEntry]) -> Node:
    return own[0].value if len(own) == 1 else [entry.value for entry in own]


class _LineEditor:
    """Finds the splices that give one field another value, in a text that ends with a line end."""

    def __init__(self, format: LineFormat, text: str) -> None:
        self.text = text
        self._format = format
        entries = format.entries(text)
        self._own = _by_field(entries)
        self._headings = [entry for entry in entries if entry.value == {}]
        self._last_in = {e.name if e.value == {} else format.section_of(e.name): e for e in entries}

    def field_at(self, attribute: KeyPath) -> KeyPath:
        """The field that holds an attribute, which may be an element or a member of its value."""
        field = item_over(self._own, attribute)
        return field if field and self._own[field][0].value != {} else attribute

    def ways(self, field: KeyPath, wanted: Wanted) -> Iterator[list[Splice]]:
        own = self._own.get(field, [])
        new = wanted.merge(field, _value_of(own) if own else ABSENT)
        if new is ABSENT:
            yield self._removals(own)
            yield self._removals([*own, *self._own.get(self._format.section_of(field), ())])
            return
        # A list is a repeated name, unless the file holds it as JSON in one value.
        inside = decode(new) if isinstance(new, str) else new
        choices = [inside, [new]] if isinstance(inside, list) else [[new]]
        if len(own) == 1 and isinstance(own[0].value, str) and isinstance(decode(own[0].value), list):
            choices.reverse()
        for values in choices:
            if own:
                yield list(self._replacements(field, own, values, whole=False))
                yield list(self._replacements(field, own, values, whole=True))
            else:
                yield from self._additions(field, values)

    def _replacements(self, field: KeyPath, own: list[LineEntry], values: list[Node], whole: bool) -> Iterator[Splice]:
        """`whole` writes each changed statement anew, and not only its value."""
        matcher = SequenceMatcher(None, [encode(entry.value) for entry in own], list(map(encode, values)), False)
        for tag, a, b, c, d in matcher.get_opcodes():
            if tag == "equal":
                continue
            for (_, start, value_start, end), value in zip((e.spot for e in own[a:b]), values[c:d], strict=False):
                if whole:
                    yield Splice(start, end, self._format.statement(field, value))
                else:
                    yield Splice(value_start, end, self._format.spell(value, self.text[value_start:end]))
            yield from self._removals(own[a + d - c : b])
            at = self._after(own[b - 1]) if b else line_start(self.text, own[0].spot.start)
            yield Splice(at, at, self._lines(field, values[c + b - a : d], own[0]))

    def _additions(self, field: KeyPath, values: list[Node]) -> Iterator[list[Splice]]:
        section, end = self._format.section_of(field), len(self.text)
        if not self._headings and not section:
            yield [Splice(end, end, self._lines(field, values, None))]
        elif last := self._last_in.get(section):
            yield [Splice(self._after(last), self._after(last), self._lines(field, values, last))]
        elif not section:
            at = line_start(self.text, self._headings[0].spot.start)
            yield [Splice(at, at, self._lines(field, values, None))]
        elif heading := self._format.heading(section):
            yield [Splice(end, end, f"{heading}\n{self._lines(field, values, None)}")]
        if values == ["{}"] and (heading := self._format.heading(field)):
            yield [Splice(end, end, f"{heading}\n")]

    def _lines(self, field: KeyPath, values: list[Node], beside: LineEntry | None) -> str:
        indent = self.text[line_start(self.text, beside.spot.start) : beside.spot.start] if beside else ""
        indent = indent if indent.isspace() else ""
        return "".join(f"{indent}{self._format.statement(field, value)}\n" for value in values)

    def _after(self, entry: LineEntry) -> int:
        return line_end(self.text, entry.spot.end) + 1

    def _removals(self, entries: list[LineEntry]) -> list[Splice]:
        return [Splice(line_start(self.text, entry.spot.start), self._after(entry), "") for entry in entries]
