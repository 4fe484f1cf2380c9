"""Read a text by its grammar into statements, and the blocks that hold them."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from msgspec import Struct, field

from driftline.collector.formats.grammar import Grammar
from driftline.collector.formats.shapes import Shape
from driftline.schemas.errors import ParseError
from driftline.schemas.values import MAX_DEPTH

_BLANK_LINE = re.compile(r"\n[ \t]*\n")


class Role(Enum):
    CLOSES = auto()
    OPENS = auto()
    SECTION = auto()
    OUTSIDE = auto()
    STATEMENT = auto()


class Clause(Struct):
    """A statement, or a block with its heading."""

    role: Role
    shape: Shape
    #: Its offsets count in the whole text.
    match: re.Match[str]
    line: int
    #: Where it ends, with all that it encloses.
    end: int
    inside: list["Clause"] = field(default_factory=list)

    @property
    def is_block(self) -> bool:
        return self.role in (Role.OPENS, Role.SECTION)


class Outliner:
    def __init__(self, grammar: Grammar) -> None:
        templates = {
            Role.CLOSES: grammar.closes,
            Role.OPENS: grammar.opens,
            Role.SECTION: grammar.sections,
            Role.OUTSIDE: grammar.outside,
            Role.STATEMENT: grammar.statements,
        }
        self.shapes = [(role, Shape(each, grammar.words)) for role, listed in templates.items() for each in listed]
        self.gap = grammar.gap_expression()
        self._statements = grammar.statement_expressions()
        self._paragraph = Shape(f"{{={grammar.paragraph}}}", {}) if grammar.paragraph else None

    def recognise(self, text: str, start: int, end: int, line: int) -> Clause | None:
        """The statement that fills a part of a text."""
        for role, shape in self.shapes:
            if match := shape.fullmatch(text, start, end):
                return Clause(role, shape, match, line, end)
        return None

    def _clauses(self, text: str) -> Iterator[Clause]:
        at, line = 0, 1
        while (gap := self.gap.match(text, at)) and (start := gap.end()) < len(text):
            line += gap[0].count("\n")
            if self._paragraph and (at == 0 or _BLANK_LINE.search(gap[0])):
                heading = self._paragraph.fullmatch(text, start, start)
                assert heading is not None
                yield Clause(Role.SECTION, self._paragraph, heading, line, start)
            found = next(filter(None, (each.match(text, start) for each in self._statements)), None)
            if found and found.lastgroup == "unclosed":
                raise ParseError("this statement is not closed", line)
            at = start + len(found[0].rstrip()) if found else start
            if at == start or (clause := self.recognise(text, start, at, line)) is None:
                raise ParseError("this is no statement that the format knows", line)
            yield clause
            line += text.count("\n", start, at)

    def outline(self, text: str) -> list[Clause]:
        """The clauses at the top of a text. Raises ParseError."""
        top: list[Clause] = []
        stack: list[Clause] = []
        for clause in self._clauses(text):
            if clause.role is Role.CLOSES:
                if not stack or stack[-1].role is not Role.OPENS or not _closes(clause, stack[-1]):
                    raise ParseError("this closes no block that is open", clause.line)
                stack.pop().end = clause.end
                continue
            if clause.role in (Role.SECTION, Role.OUTSIDE):
                _require_closed(stack)
                stack.clear()
            (stack[-1].inside if stack else top).append(clause)
            if clause.is_block:
                stack.append(clause)
            if len(stack) > MAX_DEPTH:
                raise ParseError("its blocks are nested too deeply", clause.line)
        _require_closed(stack)
        return top


def _closes(closer: Clause, block: Clause) -> bool:
    """An end such as `</Directory>` must repeat its block's name."""
    return all(block.match[group].lower() == name.lower() for group, name in closer.match.groupdict().items())


def _require_closed(stack: list[Clause]) -> None:
    if stack and stack[-1].role is Role.OPENS:
        raise ParseError("this block is not closed", stack[-1].line)
