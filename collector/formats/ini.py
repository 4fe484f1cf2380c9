"""INI files. A field is `section.key`."""

import re
from collections import Counter
from collections.abc import Iterator

from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.statements import LineEntry, Statement, likely_statements, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, bare_name, position
from driftline.schemas.values import Node, encode

_SECTION = re.compile(r"\[([^\]]+)\]\s*(?:[#;].*)?")
_ASSIGNMENT = re.compile(r"([^=:\[][^=]*?)\s*=\s*(.*)|([^=:\[\s][^=:]*?)\s*:\s*(.*)")
_FLAG = re.compile(r"[\w.-]+|[!.@]include\w*\s+\S.*")
_PLAIN_ASSIGNMENT = re.compile(r"[A-Za-z_][\w.-]*\s*=(?!=).*[^\\{(]|[A-Za-z_][\w.-]*\s+=\s*")
#: The value of a key that stands alone.
SET = "(set)"


class Ini(LineFormat):
    name = "ini"
    paths = r".*\.(?:ini|cnf|repo|desktop)|(?:.*/)?\.?gitconfig"
    reads_bare_words = True

    def recognises(self, name: str, text: str) -> bool:
        if not name.endswith((".conf", ".cfg")) or (first := next(likely_statements(text), None)) is None:
            return False
        is_heading = re.fullmatch(r"\[[^\]]+\]\s*", first) is not None
        return is_heading or all(map(_PLAIN_ASSIGNMENT.fullmatch, likely_statements(text)))

    def statements(self, text: str) -> Iterator[Statement]:
        return statements(text, "#;")

    def continues(self, line: str) -> bool:
        """Whether an indented line is the rest of the value above it. In most dialects `key = value` is not."""
        return re.match(r"[\w .-]+=(?!=)", line) is None

    def entries(self, text: str) -> list[LineEntry]:
        """A comment after a value stays part of it, because many programs read it so."""
        entries: list[LineEntry] = []
        sections: Counter[str] = Counter()
        section: KeyPath = ()
        indent: int | None = None
        for statement in self.statements(text):
            line, depth = statement.text.strip(), len(statement.text) - len(statement.text.lstrip())
            assignment = _ASSIGNMENT.fullmatch(line) if len(line) < 100_000 else None
            if header := _SECTION.fullmatch(line):
                name = header[1].strip()
                # [Peer] and [Route] may come many times, and each is a thing of its own.
                section = (name, position(sections[name])) if sections[name] else (name,)
                sections[name] += 1
                entries.append(LineEntry(section, {}, statement.spot(depth)))
                indent = None
            elif indent is not None and depth > indent and self.continues(line):
                key, value, spot = entries[-1]
                entries[-1] = LineEntry(key, f"{value}\n{line}", spot._replace(end=statement.end))
            elif assignment:
                group = 1 if assignment[1] else 3
                spot = statement.spot(depth + assignment.start(group + 1))
                entries.append(LineEntry((*section, assignment[group]), assignment[group + 1], spot))
                indent = depth
            elif _FLAG.fullmatch(line):
                entries.append(LineEntry((*section, line), SET, statement.spot(len(statement.text))))
                indent = None
            else:
                raise ParseError("expected `[section]` or `key = value`", statement.line)
        return entries

    def barriers(self, entries: list[LineEntry]) -> set[KeyPath]:
        return {entry.name for entry in entries if "include" in entry.name[-1].lower()}

    def section_of(self, field: KeyPath) -> KeyPath:
        return field[:-1]

    def heading(self, section: KeyPath) -> str:
        return f"[{bare_name(section[0])}]"

    def spell(self, value: Node, like: str) -> str:
        return encode(value).replace("\n", "\n    ")

    def statement(self, field: KeyPath, value: Node) -> str:
        return bare_name(field[-1]) if value == SET else super().statement(field, value)


FORMAT = Ini()
