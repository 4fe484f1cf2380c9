"""Turn rows into resources, by their key columns."""

from functools import partial

from driftline.collector.feeds.unpacking import Text
from driftline.collector.layouts.feed_source import Feed, FeedSource
from driftline.collector.layouts.rows.tables import Row, folded, read_rows
from driftline.collector.setup import Setup
from driftline.collector.source import Prior
from driftline.schemas.errors import DriftlineError, Unreadable, nearest
from driftline.schemas.keys import KeyPath, named, show_attribute
from driftline.schemas.observation import Reading, RecordKind, Resources
from driftline.schemas.values import NULL, UNMANAGED, Node, leaves
from driftline.system.decoding import first_undecoded_line


class RowsSource(FeedSource):
    written_record = RecordKind.PARTIAL_DOCUMENT
    # One stray byte in a package's description must not blind the target, nor garble the other rows.
    decoding_errors = "surrogateescape"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        key = setup.target.key
        self._key = [name.strip() for name in (key.split(",") if isinstance(key, str) else key) if name.strip()]
        if not self._key:
            raise DriftlineError("the rows layout needs --key COLUMN, or `key` in the config")

    def _parse_record(self, texts: list[Text]) -> Reading:
        return Reading(scopes=[()], resources=self._resources(texts, {}, declared=True))

    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        """Columns take the record's spelling, whatever their case here."""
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
            is_yaml = text.name.endswith((".yaml", ".yml"))
            for place, found in text.parse(partial(read_rows, key=self._key, declared=declared, is_yaml=is_yaml)):
                row = {spelling.setdefault(folded(column), column): value for column, value in found.items()}
                where = f"{text.name} {place}"
                resource = self._identity(row, spelling, where)
                places.setdefault(resource, []).append(where)
                items = leaves(_unmanaged_nulls(row) if declared else row)
                resources[resource] = {name: value for name, value in items if value != NULL}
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
