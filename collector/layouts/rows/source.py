"""Turn rows into resources, by their key columns."""

from functools import partial

from driftline.collector.feeds.unpacking import Text
from driftline.collector.layouts.feed_source import Feed, FeedSource
from driftline.collector.layouts.rows.options import RowsOptions
from driftline.collector.layouts.rows.sheet import Sheet, SheetRow
from driftline.collector.layouts.rows.tables import Row, folded, read_rows
from driftline.collector.setup import Setup
from driftline.collector.source import Prior
from driftline.schemas.errors import DriftlineError, Unreadable, nearest
from driftline.schemas.keys import KeyPath, named, show_attribute
from driftline.schemas.observation import Reading, Resources, Sides
from driftline.schemas.traits import RecordTraits
from driftline.schemas.values import NULL, UNMANAGED, Node, leaves
from driftline.system.decoding import first_undecoded_line


class RowsSource(FeedSource):
    written_record = RecordTraits(has_partial_resources=True)
    # One stray byte in a package's description must not blind the target, nor garble the other rows.
    decoding_errors = "surrogateescape"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        key = RowsOptions.of(setup.target).key
        self._key = [name.strip() for name in (key.split(",") if isinstance(key, str) else key) if name.strip()]
        if not self._key:
            raise DriftlineError("the rows layout needs --key COLUMN, or `key` in the config")
        #: The record's CSV files: those of the last parse, which may have failed, and those of the last good record.
        self._parsed_sheets: list[Sheet] = []
        self._sheets: list[Sheet] = []
        #: The rows of the record's files that are not CSV.
        self._other_rows: Resources = {}
        self._fitted: tuple[Resources, dict[KeyPath, str]] | None = None

    def _parse_record(self, texts: list[Text]) -> Reading:
        self._parsed_sheets = []
        return Reading(scopes=[()], resources=self._resources(texts, {}, declared=True))

    def _fit_record(self, record: Reading, actual: Reading, known: Sides) -> Reading:
        """Spell the dates and numbers of a CSV record as the actual rows do."""
        if record.scopes:
            self._sheets, self._fitted = self._parsed_sheets, None
            in_sheets = {resource for sheet in self._sheets for resource in sheet.resources}
            self._other_rows = {name: items for name, items in record.resources.items() if name not in in_sheets}
        if not self._sheets:
            return record
        sides = Sides(known.record, actual.resources if actual.scopes and not actual.blind else known.actual)
        resources = dict(self._other_rows)
        blind: dict[KeyPath, str] = {}
        for reading in (sheet.fitted(sides) for sheet in self._sheets):
            resources |= reading.resources
            blind |= reading.blind
        if (resources, blind) == self._fitted:
            return record
        self._fitted = resources, blind
        return Reading(scopes=[()], resources=dict(resources), blind=dict(blind))

    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        """Read the actual rows. Their columns take the record's spelling, whatever their own case."""
        spelling = {folded(name[0]): name[0] for items in prior.sides.record.values() for name in items}
        resources = self._resources(texts, spelling, declared=False)
        if not resources:
            self._refuse_empty(f"{texts[0].name} is empty: it has no rows")
        notes = [
            f"{text.name}:{line} is not UTF-8, so its bytes are compared as they are: save it as UTF-8"
            for text in texts
            if (line := first_undecoded_line(text.text))
        ]
        return Feed(Reading(scopes=[()], resources=resources), notes=notes)

    def _resources(self, texts: list[Text], spelling: dict[str, str], declared: bool) -> Resources:
        resources: Resources = {}
        places: dict[KeyPath, list[str]] = {}
        for text in texts:
            rows = text.parse(partial(read_rows, name=text.name, key=self._key, declared=declared))
            sheet_rows = []
            for place, found in rows.placed:
                row = {spelling.setdefault(folded(column), column): value for column, value in found.items()}
                where = f"{text.name} {place}"
                resource = self._identity(row, spelling, where)
                places.setdefault(resource, []).append(where)
                items = leaves(_unmanaged_nulls(row) if declared else row)
                resources[resource] = {name: value for name, value in items if value != NULL}
                if declared and rows.delimiter:
                    sheet_rows.append(SheetRow(where, resource, resources[resource]))
            if sheet_rows and rows.delimiter:
                key: list[KeyPath] = [(named(spelling.get(folded(column), column)),) for column in self._key]
                self._parsed_sheets.append(Sheet(self.setup, sheet_rows, key, rows.delimiter))
        if repeated := [f"{show_attribute(r)} ({' and '.join(at[:3])})" for r, at in places.items() if len(at) > 1]:
            raise Unreadable(f"duplicate row keys: {', '.join(repeated[:10])}. Add a column to the key")
        return resources

    def _identity(self, row: Row, spelling: dict[str, str], where: str) -> KeyPath:
        values = [row.get(spelling.get(folded(column), column)) for column in self._key]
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
