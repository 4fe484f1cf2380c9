"""INI files and systemd units. A field is `section.key`."""

import re
from collections import Counter
from collections.abc import Iterable

from driftline.collector.formats.fields import Fields, from_entries, statements
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath, position
from driftline.schemas.values import Node

_SECTION = re.compile(r"\[([^\]]+)\]\s*(?:[#;].*)?")
_ASSIGNMENT = re.compile(r"([^=:\[][^=]*?)\s*=\s*(.*)|([^=:\[\s][^=:]*?)\s*:\s*(.*)")
_FLAG = re.compile(r"[\w.-]+|[!.@]include\w*\s+\S.*")


def parse_ini(text: str) -> Fields:
    return _parse(statements(text, "#;"), indented_continuation=True)


def parse_systemd(text: str) -> Fields:
    return _parse(statements(text, "#;", joiner=" "), indented_continuation=False)


def _parse(lines: Iterable[tuple[int, str]], indented_continuation: bool) -> Fields:
    """A comment after a value stays part of it, because many programs read it so."""
    entries: list[tuple[KeyPath, Node]] = []
    sections: Counter[str] = Counter()
    section: KeyPath = ()
    indent: int | None = None
    for number, line in lines:
        statement, depth = line.strip(), len(line) - len(line.lstrip())
        assignment = _ASSIGNMENT.fullmatch(statement) if len(statement) < 100_000 else None
        if header := _SECTION.fullmatch(statement):
            name = header[1].strip()
            # [Peer] and [Route] may come many times, and each is a thing of its own.
            section = (name, position(sections[name])) if sections[name] else (name,)
            sections[name] += 1
            entries.append((section, {}))
            indent = None
        elif indented_continuation and indent is not None and depth > indent and not _reads_as_entry(statement):
            entries[-1] = (entries[-1][0], f"{entries[-1][1]}\n{statement}")
        elif assignment or _FLAG.fullmatch(statement):
            key, value = (assignment[1] or assignment[3], assignment[2] or assignment[4]) if assignment else ("", "")
            if entries and entries[-1] == (section, {}):
                entries.pop()
            entries.append(((*section, key or statement), value or "" if assignment else "(set)"))
            indent = depth if assignment else None
        else:
            raise ParseError("expected `[section]` or `key = value`", number)
    return from_entries(entries, lambda path, _: "include" in path[-1].lower())


def _reads_as_entry(statement: str) -> bool:
    """An indented `key = value` is one in most dialects, not the rest of the value above it."""
    return re.match(r"[\w .-]+=(?!=)", statement) is not None
