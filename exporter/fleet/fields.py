"""The current fields of each host, for finding outliers: one file, with a row for each resource."""

import sys

import pyarrow

from driftline.exporter.fleet.destination import Destination, StoredFile, folder_of
from driftline.exporter.fleet.parquet import Damaged, read_whole, write_groups
from driftline.schemas.fleet import EXPORT_FORMAT, Fields
from driftline.schemas.keys import printable

FIELDS = "fields"
_SCHEMA = pyarrow.schema([(name, pyarrow.string()) for name in ("target", "resource", "fields")])


def fields_path(host: str) -> str:
    return f"{folder_of(FIELDS, host=host)}/current.parquet"


def write_fields(destination: Destination, host: str, fields: Fields) -> None:
    rows = [(target, *row) for target, resources in fields.items() for row in sorted(resources.items())]
    table = pyarrow.table([[row[index] for row in rows] for index in range(len(_SCHEMA))], schema=_SCHEMA)
    write_groups(destination, fields_path(host), [table], {"format": str(EXPORT_FORMAT)})


def read_fields(destination: Destination, entry: StoredFile) -> Fields:
    """Read one host's fields. Most hosts are alike, so the strings are interned."""
    table, notes = read_whole(destination, entry.path)
    if notes.get("format") != str(EXPORT_FORMAT) or not table.schema.equals(_SCHEMA):
        raise Damaged(f"{printable(entry.path)} is damaged, or from a newer release")
    fields: Fields = {}
    for target, resource, text in zip(*(column.to_pylist() for column in table.columns), strict=True):
        fields.setdefault(target, {})[sys.intern(resource)] = sys.intern(text)
    return fields
