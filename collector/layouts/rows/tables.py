"""Read rows from JSON, JSON Lines, YAML, CSV or blocks of `Name=value` lines."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from driftline.collector.formats import json, yaml
from driftline.schemas.errors import ParseError, nearest
from driftline.schemas.values import Node, storable
from driftline.system.decoding import MAX_TEXT_BYTES

Row = dict[str, Node]
#: A row's position, such as "line 3", and the row.
Placed = tuple[str, Row]
_DELIMITERS = ",;\t|"
_FOOTER = re.compile(r"\(\d+ rows?\)|```")
_BRACKETED_TITLE = re.compile(r"\[[A-Za-z]")
#: Put on a line after a table. The csv module would silently take all the rest for one cell after an open quote.
_END = "\ue000"
_PROPERTY = re.compile(r"([A-Za-z]\w*)=(.*)")
_YAML_START = re.compile(r"-$|- +(?:[{&#]|[^,;|\t]+:)|---(?:$| +#)|%YAML ")
_YAML_MEMBER = re.compile(r"[^,;|\t]+:(?:\s|$)")


class Rows(NamedTuple):
    placed: list[Placed]
    #: The delimiter, if the rows are CSV.
    delimiter: str | None = None


def folded(column: str) -> str:
    return "_".join(column.casefold().split())


def read_rows(text: str, name: str, key: Sequence[str], declared: bool) -> Rows:
    """Detect the format from the file's `name` or its first line, and parse. `declared` says that it is a record."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        return Rows([])
    first = lines[0][1].strip()
    opening = next((line.strip() for _, line in lines if not line.lstrip().startswith("#")), "")
    if name.lower().removesuffix(".gz").endswith((".yaml", ".yml")) or _YAML_START.match(opening):
        return _yaml(text, key)
    if first.startswith("{") and len(lines) > 1 and all(line.strip().startswith("{") for _, line in lines):
        return Rows([(f"line {number}", _json_line(number, line)) for number, line in lines])
    if first.startswith(("{", "[")) and not _BRACKETED_TITLE.match(first):
        return Rows(_listed(json.load(text), key))
    if all(_PROPERTY.fullmatch(line) for _, line in lines) and not first.startswith("sep="):
        blocks = re.split(r"\n\s*\n", text.strip())  # As `systemctl show` prints units.
        return Rows([(f"block {number}", _properties(block)) for number, block in enumerate(blocks, 1)])
    if _YAML_MEMBER.match(opening):
        with suppress(ParseError):  # Then it is a title, such as `Exported: Monday`.
            return _yaml(text, key)
    header = _header(text, key)
    return Rows(list(_table(text, header, declared)), delimiter=header[0])


def _yaml(text: str, key: Sequence[str]) -> Rows:
    return Rows(_listed(yaml.FORMAT.load(text) or [], key))


def _properties(block: str) -> Row:
    """A property that is repeated, as ExecStartPre may be, is the list of its values."""
    values: dict[str, list[Node]] = {}
    for name, value in _PROPERTY.findall(block):
        values.setdefault(name, []).append(storable(value))
    return {name: listed if len(listed) > 1 else listed[0] for name, listed in values.items()}


def _json_line(number: int, line: str) -> Row:
    try:
        row = json.load(line)
    except ParseError as error:
        raise ParseError(error.cause, number) from None
    assert isinstance(row, dict)
    return row


def _listed(node: Node, key: Sequence[str]) -> list[Placed]:
    """A list of rows, one row, or an object that wraps one list of rows."""
    if isinstance(node, dict):
        lists = [member for member in node.values() if isinstance(member, list)]
        is_row = folded(key[0]) in map(folded, node)
        node = lists[0] if len(lists) == 1 and not is_row else [node]
    rows = [row for row in node if isinstance(row, dict)] if isinstance(node, list) else []
    if not isinstance(node, list) or len(rows) < len(node):
        raise ParseError("not recognised: expected a list of objects, one for each row")
    return [(f"row {number}", row) for number, row in enumerate(rows, 1)]


def _cells(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_TEXT_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=False)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield reader.line_num, [storable(cell.strip()) for cell in cells]
    except csv.Error as error:
        raise ParseError(f"not valid CSV: {error}", reader.line_num) from None


def _header(text: str, key: Sequence[str]) -> tuple[str, int, list[str]]:
    """Find the first line that names the key columns. Returns the delimiter, that line's number and its columns."""
    wanted, found, names = set(map(folded, key)), [], set[str]()
    for delimiter in _DELIMITERS:
        for _, (line, cells) in zip(range(50), _cells(text[:1_000_000], delimiter), strict=False):
            columns = list(map(folded, cells))
            names.update(columns if not names or (len(columns) > 1 and line == 1) else ())
            if wanted <= set(columns):
                found.append((sum(map(bool, columns)) == 1, line, -len(columns), delimiter, columns))
    if not found:
        raise ParseError(f"no header line names the key column {', '.join(key)}{nearest(folded(key[0]), names)}")
    _, line, _, delimiter, columns = min(found)
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise ParseError(f"the column {repeated[0]!r} is there twice", line)
    return delimiter, line, columns


def _with_closed_quotes(text: str, delimiter: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """The lines of a table. Raises ParseError at a quote that swallows the rows below it."""
    previous, whole_row = 0, re.compile(rf"\n[^\t\n]+(?:\t[^\t\n]*){{{max(1, width - 1)}}}")
    for line, cells in _cells(f"{text}\n{_END}", delimiter):
        if cells == [_END]:
            return
        # Many programs that print tabs quote nothing, so a later quote may close an earlier one by chance.
        holds_row = delimiter == "\t" and any(map(whole_row.search, cells))
        if holds_row or cells[-1].endswith(_END):
            raise ParseError("a quote is not closed in its row, so the rows below it cannot be read", previous + 1)
        previous = line
        yield line, cells


def _table(text: str, header: tuple[str, int, list[str]], declared: bool) -> Iterator[Placed]:
    delimiter, header_line, columns = header
    width = max(index + 1 for index, name in enumerate(columns) if name)
    for line, cells in _with_closed_quotes(text, delimiter, width):
        first = next(filter(None, cells))
        is_footer = sum(map(bool, cells)) == 1 and bool(_FOOTER.fullmatch(first))
        # A person may comment out a row of the record. In a system's output, a whole row is data however it starts.
        is_comment = cells[0].startswith("# ") and (declared or len(cells) != width)
        if line <= header_line or is_footer or is_comment or list(map(folded, cells)) == columns:
            continue
        if any(cells[width:]) or (len(cells) < width and not declared):
            cause = "the input is cut short" if len(cells) < width else f"quote a value that holds {delimiter!r}"
            raise ParseError(f"{len(cells)} cells under a header of {width}: {cause}", line)
        # In a record an empty cell says nothing, as null does.
        yield (
            f"line {line}",
            {name: cell for name, cell in zip(columns, cells, strict=False) if name and (cell or not declared)},
        )
