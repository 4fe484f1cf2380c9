"""Read the parameters of a request."""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from driftline.schemas.errors import DriftlineError, nearest

T = TypeVar("T", bound=Struct)

#: The parameters of a request that have a value.
Query = dict[str, str]
Offset = Annotated[int, Meta(ge=0, le=10**12)]
Limit = Annotated[int, Meta(ge=1, le=1000)]


class Scope(Struct):
    host: str | None = None


class PeriodOfTarget(Scope):
    since: str = "30d"
    until: str | None = None
    target: str | None = None


def parsed(query: Query, kind: type[T]) -> T:
    for name in query.keys() - set(kind.__struct_fields__):
        raise DriftlineError(f"unknown parameter {name!r}{nearest(name, kind.__struct_fields__)}")
    try:
        return msgspec.convert(query, kind, strict=False)
    except msgspec.ValidationError as error:
        raise DriftlineError(f"bad parameter: {str(error).replace('$.', '')}") from None


def without_unknown(query: Query, kind: type[Struct]) -> Query:
    """Drop unknown parameters, which a chat or mail program may add to a link. Only the API refuses them."""
    return {name: value for name, value in query.items() if name in kind.__struct_fields__}


def last_page(total: int, limit: int) -> int:
    return (total - 1) // limit * limit
