"""INI files. A field is `section.key`."""

import re
from collections import Counter

from driftline.collector.formats.base import Spot
from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.quoting import in_doubt, outside_quotes
from driftline.collector.formats.spellings import Spelling, without_positions
from driftline.collector.formats.statements import SET, LineEntry, Statement, likely_statements, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, bare_name, position
from driftline.schemas.nodes import as_text
from driftline.schemas.values import Node, encode

_SECTION = re.compile(r"\[([^\]]+)\]\s*(?:[#;].*)?")
_FLAG = re.compile(r"[\w.-]+|[!.@]include\w*\s+\S.*")


class Sections:
    """Names sections as they come. [Peer] and [Route] may come many times, and each is a thing of its own."""

    def __init__(self) -> None:
        self.current: KeyPath = ()
        self._seen: Counter[str] = Counter()

    def enter(self, name: str) -> KeyPath:
        self.current = (name, position(self._seen[name])) if self._seen[name] else (name,)
        self._seen[name] += 1
        return self.current


class Ini(LineFormat):
    """Many programs read this, each in its own dialect."""

    name = "ini"
    paths = r".*\.(?:ini|repo|desktop)"
    comment = "[#;].*"
    is_reader_known = False
    reads_bare_words = skips_cr = may_hold_json = True
    #: Gives a key and its value: in the first two groups if `=` stands between them, and else in the other two.
    assignment = re.compile(r"([^=:\[](?:[^=]*[^=\s])?)\s*=\s*(.*)|([^=:\[\s](?:[^=:]*[^=:\s])?)\s*:\s*(.*)")

    def recognises(self, name: str, text: str) -> bool:
        first = next(likely_statements(text), "")
        return name.endswith((".conf", ".cfg")) and re.fullmatch(r"\[[^\]]+\]\s*", first) is not None

    def continues(self, line: str) -> bool:
        """Whether an indented line is the rest of the value above it. In most dialects `key = value` is not."""
        return re.match(r"[\w .-]+=(?!=)", line) is None

    def exact(self, line: str, separator: str, value: str, is_deeper: bool) -> str:
        """The exact value of a statement. `is_deeper` says that it is indented more than the one above it."""
        if separator == ":":
            value = line
        return f"{value} (indented)" if is_deeper else value

    def without_comment(self, value: str) -> str:
        """A value up to the comment that follows it. Many programs read such a comment as part of the value."""
        return value

    def entries(self, text: str) -> list[LineEntry]:
        entries: list[LineEntry] = []
        sections = Sections()
        indent: int | None = None
        # By the number of an entry: the statements that continue its value.
        continued: dict[int, list[Statement]] = {}
        for statement in statements(text, "#;"):
            line, depth = statement.text.strip(), len(statement.text) - len(statement.text.lstrip())
            is_deeper = indent is not None and depth > indent
            if header := _SECTION.fullmatch(line):
                entries.append(LineEntry(sections.enter(header[1].strip()), {}, statement.spot(depth)))
                indent = None
            elif is_deeper and self.continues(line):
                continued.setdefault(len(entries) - 1, []).append(statement)
            elif assignment := self.assignment.fullmatch(line):
                group, separator = (1, "=") if assignment[1] else (3, ":")
                value, spot = self._value(statement, assignment[group + 1], depth + assignment.start(group + 1))
                exact = self.exact(statement.text, separator, assignment[group + 1], is_deeper)
                entries.append(LineEntry((*sections.current, assignment[group]), value, spot, exact))
                indent = depth
            elif _FLAG.fullmatch(line):
                spot = statement.spot(len(statement.text))
                entries.append(LineEntry((*sections.current, line), SET, spot, "(set, with no value)"))
                indent = None
            else:
                raise ParseError("expected `[section]` or `key = value`", statement.line)
        for number, rest in continued.items():
            first = entries[number]
            value = "\n".join([as_text(first.value), *(statement.text.strip() for statement in rest)])
            spot = first.spot._replace(end=rest[-1].end)
            entries[number] = LineEntry(first.name, value, spot, text[spot.start : spot.end])
        return entries

    def _value(self, statement: Statement, written: str, start: int) -> tuple[str, Spot]:
        """A comment that touches a value stays in its spot, because it may have been meant as part of a password."""
        value = self.without_comment(written)
        is_apart = written[len(value) :][:1].isspace()
        return value, statement.spot(start, start + len(value) if is_apart else None)

    def quoted(self, field: KeyPath, value: str) -> str:
        if re.search(r"\s[#;]|\\\Z", outside_quotes(value)):
            raise in_doubt("some dialects have comments after a value, or continue a line after a backslash")
        return value

    def context(self, text: str, entries: list[LineEntry]) -> dict[tuple[str, KeyPath], str]:
        headings = (text[entry.spot.start : entry.spot.end].strip() for entry in entries if entry.value == {})
        unusual = [heading for heading in headings if not re.fullmatch(r"\[\S(?:.*\S)?\]", heading)]
        return super().context(text, entries) | {("what stands around a section's name", ()): "\n".join(unusual)}

    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        """A repeated section adds to the first. But each of WireGuard's peers is a thing of its own."""
        return Spelling(self.identity(name if name[0] == "Peer" else without_positions(name)))

    def section_of(self, field: KeyPath) -> KeyPath:
        return field[:-1]

    def heading(self, section: KeyPath) -> str:
        return f"[{bare_name(section[0])}]"

    def spell(self, value: Node, like: str) -> str:
        return encode(value).replace("\n", "\n    ")

    def statement(self, field: KeyPath, value: Node) -> str:
        return bare_name(field[-1]) if value == SET else super().statement(field, value)


FORMAT = Ini()
