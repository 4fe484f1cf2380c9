"""Take from a text what its program surely ignores, whole-line comments and empty lines, and keep all the rest."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from driftline.collector.formats.statements import LineEntry
from driftline.schemas.documents import WrittenForm

#: A program with a fixed buffer reads the rest of a longer comment as a statement. That of inih has 200 bytes.
_LONGEST_COMMENT = 196


class Syntax(Protocol):
    """What is needed of a format. `LineFormat` explains each."""

    comment: str
    is_reader_known: bool
    multiline_quotes: str

    def without_free_spacing(self, text: str) -> str: ...


class _Span(NamedTuple):
    """Where a statement stands, and what it says."""

    start: int
    end: int
    says: str


class _Gaps:
    """Sorts the whole lines between statements into those that are ignored and those that count."""

    def __init__(self, syntax: Syntax) -> None:
        self._comment = re.compile(syntax.comment)
        self._quotes = re.compile(rf'\\"|[{syntax.multiline_quotes}]')
        self._open_quote = ""
        self._is_continued = False
        self.comment_kinds: set[str] = set()

    def follow(self, text: str) -> None:
        """Note a text that counts. If it leaves a quote open or ends in a backslash, so does the next line."""
        for quote in self._quotes.findall(text):
            if quote == self._open_quote:
                self._open_quote = ""
            elif not self._open_quote and len(quote) == 1:
                self._open_quote = quote
        self._is_continued = text.rstrip().endswith("\\")

    def counting(self, lines: list[str]) -> Iterator[str]:
        for line in lines:
            if not self._open_quote and not self._is_continued:
                if not line:
                    continue
                if self._is_comment(line):
                    self.comment_kinds.add(" " + line.lstrip()[0] if line[0].isspace() else line[0])
                    continue
            self.follow(line)
            yield line

    def _is_comment(self, line: str) -> bool:
        if not line.replace("\t", " ").isprintable() or len(line.encode()) > _LONGEST_COMMENT:
            return False
        return self._comment.fullmatch(line.lstrip(" \t")) is not None and not line.rstrip().endswith("\\")


def written_form(text: str, entries: list[LineEntry], syntax: Syntax) -> WrittenForm:
    spans, gaps, tidy = _spans(text, entries), _Gaps(syntax), syntax.without_free_spacing
    ends = [span.start for span in spans[1:]] + [len(text)] if spans else []
    *above, indent = text[: spans[0].start if spans else len(text)].split("\n")
    strays = [line + "\n" for line in gaps.counting(above)]
    pieces, statements, seen = [*strays], {}, Counter[str]()
    for span, end in zip(spans, ends, strict=True):
        rest_of_line, *below = text[span.end : end].split("\n")
        statement = indent + text[span.start : span.end] + rest_of_line
        seen[span.says] += 1
        statements[f"{seen[span.says]} {span.says}"] = tidy(statement)
        gaps.follow(statement)
        pieces.append(statement + "\n" if below else statement)
        indent = below.pop() if below else ""
        between = [line + "\n" for line in gaps.counting(below)]
        pieces += between
        strays += between
    ending = indent if text.endswith("\n") or not text else indent + " (no line end)"
    kinds = () if syntax.is_reader_known else tuple(sorted(gaps.comment_kinds))
    return WrittenForm(tidy("".join(pieces)) + ending, statements, tidy("".join(strays)) + ending, kinds)


def _spans(text: str, entries: list[LineEntry]) -> list[_Span]:
    """The statements in their order, with the ends of blocks. None lies inside another."""
    found = []
    for entry in entries:
        start, end = entry.spot.start, entry.end or entry.spot.end
        if entry.value != {}:
            found.append(_Span(start, end, repr((entry.name, entry.exact or entry.value))))
            continue
        heading = "".join(text[start : entry.spot.end].split())
        found.append(_Span(start, entry.spot.end, repr((entry.name, heading))))
        if end > entry.spot.end:
            found.append(_Span(end - 1, end, repr(entry.name)))
    spans: list[_Span] = []
    for span in sorted(found, key=lambda span: span.start):
        if span.start < span.end and (not spans or spans[-1].end <= span.start):
            spans.append(span)
    return spans
