"""Convert between the data types and the rows of the tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import msgspec
from msgspec.structs import astuple

from driftline.schemas.actors import Actor, ChangeSetPart, Writer
from driftline.schemas.history import Blindness, Change, Difference, Episode, Side, Snapshot
from driftline.schemas.keys import (
    Key,
    KeyPath,
    Style,
    parse_path,
    parse_resource,
    parse_suffix,
    show_key,
    show_path,
    show_resource,
    show_suffix,
)
from driftline.store.schema import Connection

Row = tuple[Any, ...]

# Columns are named after the fields, so a new field needs only its migration.
SNAPSHOT_COLUMNS = Snapshot.__struct_fields__[1:]
_EPISODE_FIELDS = tuple(name for name in Episode.__struct_fields__ if name not in ("key", "difference"))
EPISODE_COLUMNS = ("resource", "suffix", *Difference.__struct_fields__, *_EPISODE_FIELDS)
BLINDNESS_COLUMNS = Blindness.__struct_fields__
CHANGE_SET_COLUMNS = (*ChangeSetPart.__struct_fields__, "resources")
CHANGE_COLUMNS = ("side", "resource", "suffix", "previous", "value")
ATTRIBUTED_CHANGE_COLUMNS = (*CHANGE_COLUMNS, *Writer._fields)

# Binding a few rows is quicker than handing over an Arrow table.
_MAX_BOUND_ROWS = 8
_BATCH_SIZE = 122_880


def insert(
    connection: Connection, table: str, shared: dict[str, Any], columns: Sequence[str], rows: Iterable[Row]
) -> int:
    """Append rows that all have the `shared` values. Returns their number."""
    into = f"INSERT INTO store.{table} ({', '.join((*shared, *columns))})"
    remaining, count = iter(rows), 0
    while batch := list(islice(remaining, _BATCH_SIZE)):
        count += len(batch)
        if len(batch) <= _MAX_BOUND_ROWS:
            values = ", ".join(["(" + ", ".join("?" * (len(shared) + len(columns))) + ")"] * len(batch))
            connection.execute(f"{into} VALUES {values}", [*chain.from_iterable((*shared.values(), *r) for r in batch)])
            continue
        import pyarrow

        connection.register("batch", pyarrow.table(list(map(list, zip(*batch, strict=True))), names=list(columns)))
        try:
            connection.execute(f"{into} SELECT {'?, ' * len(shared)}* FROM batch", list(shared.values()))
        finally:
            connection.unregister("batch")
    return count


def key_row(style: Style, key: Key) -> tuple[str, str]:
    return show_resource(style, key.resource), show_suffix(style, key.attribute)


def key_of(style: Style, resource: str, suffix: str) -> Key:
    return Key(parse_resource(style, resource), parse_suffix(suffix))


def change_rows(style: Style, side: Side, changes: dict[KeyPath, Change]) -> Iterator[Row]:
    suffixes: dict[KeyPath, str] = {}
    for resource, (before, after) in changes.items():
        shown = show_resource(style, resource)
        for attribute in before | after if before else after:
            previous, value = before.get(attribute), after.get(attribute)
            if previous != value:
                suffix = suffixes.get(attribute) or suffixes.setdefault(attribute, show_suffix(style, attribute))
                yield side, shown, suffix, previous, value


def attributed_change_rows(
    style: Style, changes: dict[KeyPath, Change], writers: Mapping[Key, Writer]
) -> Iterator[Row]:
    """The rows of the actual side. A writer of a whole resource is that of each of its items."""
    stored = {writer: with_json(writer) for writer in {*writers.values(), Writer()}}
    by_key = {key_row(style, key): stored[writer] for key, writer in writers.items()}
    for row in change_rows(style, "actual", changes):
        _, resource, suffix, _, _ = row
        yield *row, *(by_key.get((resource, suffix)) or by_key.get((resource, "")) or stored[Writer()])


def snapshot_row(snapshot: Snapshot) -> Row:
    return astuple(snapshot)[1:]


def snapshot_of(row: Row) -> Snapshot:
    """A snapshot from a row of `taken_at` and then SNAPSHOT_COLUMNS."""
    return Snapshot(**dict(zip(Snapshot.__struct_fields__, row, strict=True)))


def with_json(values: Iterable[Any]) -> Row:
    """A row in which each `Actor` is replaced by its JSON."""
    return tuple(msgspec.json.encode(value).decode() if isinstance(value, Actor) else value for value in values)


def actor_from(stored: str | None) -> Actor | None:
    return None if stored is None else msgspec.json.decode(stored, type=Actor)


def episode_row(style: Style, episode: Episode) -> Row:
    return (
        *key_row(style, episode.key),
        *astuple(episode.difference),
        *with_json(getattr(episode, f) for f in _EPISODE_FIELDS),
    )


def episode_of(style: Style, row: Row) -> Episode:
    difference = Difference(**dict(zip(Difference.__struct_fields__, row[2:], strict=False)))
    rest = dict(zip(_EPISODE_FIELDS, row[-len(_EPISODE_FIELDS) :], strict=True))
    rest["changed_by"] = actor_from(rest["changed_by"])
    return Episode(key=key_of(style, row[0], row[1]), difference=difference, **rest)


def change_set_row(style: Style, part: ChangeSetPart) -> Row:
    resources = sorted({show_resource(style, key.resource) for key in part.keys})
    return *with_json(astuple(part)[:-1]), [show_key(style, key) for key in part.keys], resources


def blindness_row(spot: Blindness) -> Row:
    return spot.side, show_path(spot.scope), *astuple(spot)[2:]


def blindness_of(row: Row) -> Blindness:
    return Blindness(row[0], parse_path(row[1]), *row[2:])
