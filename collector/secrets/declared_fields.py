"""Pick out of a file the fields that a record declares. Those can be kept even where the file's others cannot."""

from collections.abc import Collection

from msgspec.structs import replace

from driftline.schemas.documents import Document
from driftline.schemas.keys import KeyPath, prefixes
from driftline.schemas.nodes import dig
from driftline.schemas.values import Items, decode, encode


def declared_values(fields: Items, declared: Collection[KeyPath]) -> Items:
    """The value of each declared field that a file has. It may be one column of a line."""
    values = {}
    for field in declared:
        if field in fields:
            values[field] = fields[field]
        elif field[:-1] in fields and (cell := dig(decode(fields[field[:-1]]), field[-1])) is not None:
            values[field] = encode(cell)
    return values


def with_declared_fields_only(document: Document, declared: Collection[KeyPath]) -> Document:
    """A document without any name of a field that the record does not show anyway."""
    if not declared or document.fields is None:
        return replace(document, fields=None, literals=(), meaning=None)
    wanted = {above for field in declared for above in prefixes(field)}
    return replace(
        document,
        fields=tuple((field, value) for field, value in document.fields if field in wanted),
        literals=tuple((field, value) for field, value in document.literals if field in wanted),
        meaning=None,
    )
