"""The current fields of each host, for comparing hosts: one file, with a row for each resource, in their order."""

import json
import sys
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

import pyarrow

from driftline.exporter.fleet.destination import Destination, StoredFile, folder_of
from driftline.exporter.fleet.parquet import Damaged, notes_of, read_some, read_whole, write_groups
from driftline.schemas.fleet import EXPORT_FORMAT, Fields
from driftline.schemas.keys import printable

FIELDS = "fields"
_SCHEMA = pyarrow.schema([(name, pyarrow.string()) for name in ("target", "resource", "fields")])
#: A reader of one resource reads only its group, which has at most so many rows and about so many characters.
_GROUP_ROWS, _GROUP_LENGTH = 256, 100_000


def fields_path(host: str) -> str:
    return f"{folder_of(FIELDS, host=host)}/current.parquet"


def write_fields(destination: Destination, host: str, fields: Fields) -> None:
    rows = sorted((resource, target, text) for target, own in fields.items() for resource, text in own.items())
    resources, targets, texts = zip(*rows, strict=True) if rows else ((), (), ())
    table = pyarrow.table([targets, resources, texts], schema=_SCHEMA)
    groups = (table[start:end] for start, end in pairwise([0, *_group_ends(texts)]))
    write_groups(destination, fields_path(host), groups, {"format": str(EXPORT_FORMAT)}, ["resource"])


def _group_ends(texts: Sequence[str]) -> Iterator[int]:
    start = length = 0
    for row, text in enumerate(texts):
        if row - start >= _GROUP_ROWS or length >= _GROUP_LENGTH:
            yield row
            start, length = row, 0
        length += len(text)
    yield len(texts)


def read_fields(destination: Destination, entry: StoredFile) -> Fields:
    """Read one host's fields. Most hosts are alike, so the strings are interned."""
    table, notes = read_whole(destination, entry.path)
    _check(entry.path, table.schema, notes)
    fields: Fields = {}
    for target, resource, text in zip(*(column.to_pylist() for column in table.columns), strict=True):
        fields.setdefault(target, {})[sys.intern(resource)] = sys.intern(text)
    return fields


def fields_of_files(destination: Destination, host: str) -> Iterator[tuple[str, str, str, str]]:
    """The target, resource, suffix and value of each of a host's fields, but for those that are hidden."""
    table, _ = read_whole(destination, fields_path(host))
    for row in table.to_pylist():
        for suffix, value in json.loads(row["fields"]).items():
            if value is not None and not suffix.startswith(":@"):
                yield row["target"], row["resource"], suffix, value


def read_resources(destination: Destination, host: str, resources: Collection[str]) -> Fields:
    """Read the fields of some of a host's resources, in whichever targets have them."""
    path = fields_path(host)

    def pick(file: Any) -> Fields:
        notes, fields = notes_of(file), Fields()
        _check(path, file.schema_arrow, notes)
        for group in _groups_with(file, resources):
            (names,) = file.read_row_group(group, ["resource"], use_threads=False).columns
            if rows := _rows_with(names.chunk(0), resources, is_sorted=notes["format"] != "2"):
                targets, texts = file.read_row_group(group, ["target", "fields"], use_threads=False).columns
                for row in rows:
                    fields.setdefault(targets[row].as_py(), {})[names[row].as_py()] = texts[row].as_py()
        return fields

    return read_some(destination, path, pick)


def _groups_with(file: Any, resources: Collection[str]) -> Iterator[int]:
    """The row groups that may hold some resources."""
    metadata, column = file.metadata, _SCHEMA.get_field_index("resource")
    for index in range(metadata.num_row_groups):
        names = metadata.row_group(index).column(column).statistics
        if names is not None and names.has_min_max:
            lowest, highest = names.min_raw, names.max_raw
            if any(lowest <= resource.encode() <= highest for resource in resources):
                yield index
        elif metadata.row_group(index).num_rows:
            yield index


def _rows_with(names: Any, resources: Collection[str], is_sorted: bool) -> list[int]:
    if not is_sorted:
        return [row for row, name in enumerate(names.to_pylist()) if name in resources]
    rows = []
    for resource in resources:
        row = bisect_left(names, resource, key=str)
        while row < len(names) and str(names[row]) == resource:
            rows.append(row)
            row += 1
    return rows


def _check(path: str, schema: Any, notes: dict[str, str]) -> None:
    if notes.get("format") not in ("2", str(EXPORT_FORMAT)) or not schema.equals(_SCHEMA):
        raise Damaged(f"{printable(path)} is damaged, or from a newer release")
