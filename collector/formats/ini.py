"""INI files. A field is `section.key`."""

import re
from collections import Counter

from driftline.collector.formats.lines import LineFormat
from driftline.collector.formats.statements import SET, LineEntry, likely_statements, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, bare_name, position
from driftline.schemas.nodes import as_text
from driftline.schemas.values import Node, encode

_SECTION = re.compile(r"\[([^\]]+)\]\s*(?:[#;].*)?")
_ASSIGNMENT = re.compile(r"([^=:\[][^=]*?)\s*=\s*(.*)|([^=:\[\s][^=:]*?)\s*:\s*(.*)")
_FLAG = re.compile(r"[\w.-]+|[!.@]include\w*\s+\S.*")

_SAMBA_SYNONYMS = ("writable", "writeable", "public", "browsable", "browseable", "path", "directory", "exec", "preexec")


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
    """Many programs read this, each in its own dialect. A change is harmless only if it is so in all of them."""

    name = "ini"
    paths = r".*\.(?:ini|repo|desktop)"
    reads_bare_words = skips_cr = True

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

    def entries(self, text: str) -> list[LineEntry]:
        """A comment after a value stays part of it, because many programs read it so."""
        entries: list[LineEntry] = []
        sections = Sections()
        indent: int | None = None
        for statement in statements(text, "#;"):
            line, depth = statement.text.strip(), len(statement.text) - len(statement.text.lstrip())
            assignment = _ASSIGNMENT.fullmatch(line) if len(line) < 100_000 else None
            is_deeper = indent is not None and depth > indent
            if header := _SECTION.fullmatch(line):
                entries.append(LineEntry(sections.enter(header[1].strip()), {}, statement.spot(depth)))
                indent = None
            elif is_deeper and self.continues(line):
                key, value, spot = entries[-1][:3]
                spot = spot._replace(end=statement.end)
                entries[-1] = LineEntry(key, f"{value}\n{line}", spot, text[spot.start : spot.end])
            elif assignment:
                group, separator = (1, "=") if assignment[1] else (3, ":")
                value, spot = assignment[group + 1], statement.spot(depth + assignment.start(group + 1))
                exact = self.exact(statement.text, separator, value, is_deeper)
                entries.append(LineEntry((*sections.current, assignment[group]), value, spot, exact))
                indent = depth
            elif _FLAG.fullmatch(line):
                spot = statement.spot(len(statement.text))
                entries.append(LineEntry((*sections.current, line), SET, spot, "(set, with no value)"))
                indent = None
            else:
                raise ParseError("expected `[section]` or `key = value`", statement.line)
        return entries

    def family(self, entry: LineEntry) -> str | None:
        if entry.value == {}:
            return entry.name[0].lower()
        key, section = entry.name[-1].lower(), entry.name[:-1][:1]
        if "include" in key or re.search(r"\$|%\(", as_text(entry.value)):
            return None
        # Samba, whose keys hold spaces, has many synonyms. A flag may be the negation of another key.
        has_synonyms = " " in key or entry.value == SET or section == ("global",) or key in _SAMBA_SYNONYMS
        return repr((*map(str.lower, section), "" if has_synonyms else key.replace("-", "_")))

    def context(self, text: str, entries: list[LineEntry]) -> dict[tuple[str, KeyPath], str]:
        headings = (text[entry.spot.start : entry.spot.end].strip() for entry in entries if entry.value == {})
        unusual = [heading for heading in headings if not re.fullmatch(r"\[\S(?:.*\S)?\]", heading)]
        return super().context(text, entries) | {("what stands around a section's name", ()): "\n".join(unusual)}

    def section_of(self, field: KeyPath) -> KeyPath:
        return field[:-1]

    def heading(self, section: KeyPath) -> str:
        return f"[{bare_name(section[0])}]"

    def spell(self, value: Node, like: str) -> str:
        return encode(value).replace("\n", "\n    ")

    def statement(self, field: KeyPath, value: Node) -> str:
        return bare_name(field[-1]) if value == SET else super().statement(field, value)


FORMAT = Ini()
