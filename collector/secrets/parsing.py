"""Parse a kept text into the fields and the meaning that a `Document` stores."""

from collections.abc import Mapping

from msgspec.structs import replace

from driftline.collector.formats.base import Fields
from driftline.collector.secrets.redaction import Digest
from driftline.schemas.documents import Document, Meaning
from driftline.schemas.keys import BRACKET, KeyPath
from driftline.schemas.values import NULL, Items, storable


def with_parsed(document: Document, parsed: Fields, digest: Digest) -> Document:
    """A document with the fields of its text. Its meaning holds only digests of values, so it can always be stored."""
    exact = {_storable_path(field): pair for field, pair in parsed.meaning.exact.items()}
    meaning = Meaning(
        {field: (storable(name), digest(value)) for field, (name, value) in exact.items()},
        tuple((storable(name), family and storable(family)) for name, family in parsed.meaning.sequence),
        {about: digest(value) for about, value in parsed.meaning.context.items()},
        parsed.meaning.is_strict,
        parsed.meaning.written and parsed.meaning.written.sealed(digest),
    )
    return replace(
        document,
        fields=tuple(storable_fields(parsed.fields).items()),
        literals=tuple(storable_fields(parsed.literals).items()),
        meaning=meaning,
        spellings={field: storable(value) for field, (_, value) in exact.items()},
    )


def storable_fields(fields: Mapping[KeyPath, str]) -> Items:
    """Fields with NUL and undecodable bytes escaped, in their names and in their values."""
    return {_storable_path(field): value if value == NULL else storable(value) for field, value in fields.items()}


def _storable_path(field: KeyPath) -> KeyPath:
    if "".join(field).isprintable():
        return field
    return tuple(name if name.startswith(BRACKET) else storable(name) for name in field)
