"""The `rows` layout: anything that can list its state as JSON, JSON Lines or CSV."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial

from driftline.collector.feeds import Feed, FeedSource, Prior, Text
from driftline.collector.formats import json, yaml
from driftline.collector.source import Setup
from driftline.schemas.errors import DriftlineError, ParseError, Unreadable, nearest
from driftline.schemas.keys import KeyPath, named, show_attribute
from driftline.schemas.observation import Reading, Resources
from driftline.schemas.values import NULL, UNMANAGED, Node, leaves
from driftline.system.decoding import MAX_TEXT_BYTES

Row = dict[str, Node]
#: A row, with the words that say where it stands.
Placed = tuple[str, Row]

_DELIMITERS = ",;\t|"
_FOOTER = re.compile(r"\(\d+ rows?\)")
_PROPERTY = re.compile(r"([A-Za-z]\w*)=(.*)")


def _folded(column: str) -> str:
    return "_".join(column.casefold().split())


class RowsSource(FeedSource):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        key = setup.target.key
        self._key = [name.strip() for name in (key.split(",") if isinstance(key, str) else key) if name.strip()]
        if not self._key:
            raise DriftlineError("the rows layout needs --key COLUMN, or `key` in the config")
        self.named_only = setup.target.record is not None

    def _parse_record(self, texts: list[Text]) -> Reading:
        return Reading(scopes=[()], resources=self._resources(texts, {}, declared=True))

    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        """Columns take the record's spelling, whatever their case here."""
        spelling = {_folded(name[0]): name[0] for items in prior.sides.record.values() for name in items}
        resources = self._resources(texts, spelling, declared=False)
        if not resources:
            raise Unreadable(f"{texts[0].name} is empty: it has no rows")
        return Feed(Reading(scopes=[()], resources=resources))

    def _resources(self, texts: list[Text], spelling: dict[str, str], declared: bool) -> Resources:
        resources: Resources = {}
        places: dict[KeyPath, list[str]] = {}
        for text in texts:
            is_yaml = text.name.endswith((".yaml", ".yml"))
            for place, found in text.parse(partial(_rows, key=self._key, declared=declared, is_yaml=is_yaml)):
                row = {spelling.setdefault(_folded(column), column): value for column, value in found.items()}
                where = f"{text.name} {place}"
                resource = self._identity(row, spelling, where)
                places.setdefault(resource, []).append(where)
                items = leaves(_unmanaged_nulls(row) if declared else row)
                resources[resource] = {name: value for name, value in items if value != NULL}
        if repeated := [f"{show_attribute(r)} ({' and '.join(at[:3])})" for r, at in places.items() if len(at) > 1]:
            raise Unreadable(f"duplicate row keys: {', '.join(repeated[:10])}. Add a column to the key")
        return resources

    def _identity(self, row: Row, spelling: dict[str, str], where: str) -> KeyPath:
        values = [row.get(spelling.get(_folded(column), column)) for column in self._key]
        for column, value in zip(self._key, values, strict=True):
            if isinstance(value, list | dict) or not any(values):
                raise Unreadable(
                    f"{where} has no plain value in the key column {column!r}{nearest(column, set(row) - {column})}"
                )
        return tuple(named(value) if isinstance(value, str) else "" for value in values)


def _unmanaged_nulls(node: Node) -> Node:
    if isinstance(node, dict):
        return {name: UNMANAGED if member is None else _unmanaged_nulls(member) for name, member in node.items()}
    return [_unmanaged_nulls(element) for element in node] if isinstance(node, list) else node


def _rows(text: str, key: Sequence[str], declared: bool, is_yaml: bool) -> list[Placed]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    first = lines[0][1].strip()
    if is_yaml:
        return _listed(yaml.FORMAT.load(text), key)
    if first.startswith("{") and len(lines) > 1 and all(line.strip().startswith("{") for _, line in lines):
        return [(f"line {number}", _json_line(number, line)) for number, line in lines]
    if first.startswith(("{", "[")):
        return _listed(json.load(text), key)
    if all(_PROPERTY.fullmatch(line) for _, line in lines) and not first.startswith("sep="):
        blocks = re.split(r"\n\s*\n", text.strip())  # As `systemctl show` prints units.
        return [(f"block {n}", dict(_PROPERTY.findall(block))) for n, block in enumerate(blocks, 1)]
    return list(_table(text, key, declared))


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
        is_row = _folded(key[0]) in map(_folded, node)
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
                yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise ParseError(f"not valid CSV: {error}", reader.line_num) from None


def _header(text: str, key: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, and the first line that names the key columns: what stands above it is a title."""
    wanted, found, names = set(map(_folded, key)), [], set[str]()
    for delimiter in _DELIMITERS:
        for _, (line, cells) in zip(range(50), _cells(text[:1_000_000], delimiter), strict=False):
            columns = list(map(_folded, cells))
            names.update(columns if not names or (len(columns) > 1 and line == 1) else ())
            if wanted <= set(columns):
                found.append((sum(map(bool, columns)) == 1, line, -len(columns), delimiter, columns))
    if not found:
        raise ParseError(f"no header line names the key column {', '.join(key)}{nearest(_folded(key[0]), names)}")
    _, line, _, delimiter, columns = min(found)
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise ParseError(f"the column {repeated[0]!r} is there twice", line)
    return delimiter, line, columns


def _table(text: str, key: Sequence[str], declared: bool) -> Iterator[Placed]:
    delimiter, header_line, columns = _header(text, key)
    width = max(index + 1 for index, name in enumerate(columns) if name)
    for line, cells in _cells(text, delimiter):
        first = next(filter(None, cells))
        is_aside = sum(map(bool, cells)) == 1 and bool(_FOOTER.fullmatch(first))
        if line <= header_line or is_aside or cells[0].startswith("# ") or list(map(_folded, cells)) == columns:
            continue
        if any(cells[width:]) or (len(cells) < width and not declared):
            cause = "the input is cut short" if len(cells) < width else f"quote a value that holds {delimiter!r}"
            raise ParseError(f"{len(cells)} cells under a header of {width}: {cause}", line)
        # In a record an empty cell says nothing, as null does.
        yield (
            f"line {line}",
            {name: cell for name, cell in zip(columns, cells, strict=False) if name and (cell or not declared)},
        )
