"""The current fields of each host, for comparing hosts: one file, with a row for each resource, in their order."""

import sys
from collections.abc import Collection
from typing import Any

import pyarrow

from driftline.exporter.fleet.destination import Destination, StoredFile, folder_of
from driftline.exporter.fleet.parquet import Damaged, notes_of, read_some, read_whole, write_groups
from driftline.schemas.fleet import EXPORT_FORMAT, Fields
from driftline.schemas.keys import printable

FIELDS = "fields"
_SCHEMA = pyarrow.schema([(name, pyarrow.string()) for name in ("target", "resource", "fields")])
#: A reader of one resource reads only its group.
_GROUP_ROWS = 256


def fields_path(host: str) -> str:
    return f"{folder_of(FIELDS, host=host)}/current.parquet"


def write_fields(destination: Destination, host: str, fields: Fields) -> None:
    rows = sorted((resource, target, text) for target, own in fields.items() for resource, text in own.items())
    resources, targets, texts = zip(*rows, strict=True) if rows else ((), (), ())
    table = pyarrow.table([targets, resources, texts], schema=_SCHEMA)
    groups = (table.slice(start, _GROUP_ROWS) for start in range(0, max(1, len(rows)), _GROUP_ROWS))
    write_groups(destination, fields_path(host), groups, {"format": str(EXPORT_FORMAT)}, ["resource"])


def read_fields(destination: Destination, entry: StoredFile) -> Fields:
    """Read one host's fields. Most hosts are alike, so the strings are interned."""
    table, notes = read_whole(destination, entry.path)
    _check(entry.path, table.schema, notes)
    fields: Fields = {}
    for target, resource, text in zip(*(column.to_pylist() for column in table.columns), strict=True):
        fields.setdefault(target, {})[sys.intern(resource)] = sys.intern(text)
    return fields


def read_resources(destination: Destination, host: str, resources: Collection[str]) -> Fields:
    """Read the fields of some of a host's resources, in whichever targets have them."""
    path, column = fields_path(host), _SCHEMA.get_field_index("resource")

    def pick(file: Any) -> Fields:
        _check(path, file.schema_arrow, notes_of(file))
        metadata, fields = file.metadata, Fields()
        for index in range(metadata.num_row_groups):
            names = metadata.row_group(index).column(column).statistics
            if names is not None and names.has_min_max:
                lowest, highest = names.min, names.max
                if not any(lowest <= resource <= highest for resource in resources):
                    continue
            targets, found, texts = file.read_row_group(index, use_threads=False).columns
            for row, resource in enumerate(found.to_pylist()):
                if resource in resources:
                    fields.setdefault(targets[row].as_py(), {})[resource] = texts[row].as_py()
        return fields

    return read_some(destination, path, pick)


def _check(path: str, schema: Any, notes: dict[str, str]) -> None:
    if notes.get("format") not in ("2", str(EXPORT_FORMAT)) or not schema.equals(_SCHEMA):
        raise Damaged(f"{printable(path)} is damaged, or from a newer release")
