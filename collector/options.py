"""The keys of a `[target.NAME]` table that belong to one source."""

from typing import Self

import msgspec
from msgspec import Struct

from driftline.schemas.config import Target
from driftline.schemas.errors import DriftlineError, ParseError


class SourceOptions(Struct, frozen=True, kw_only=True):
    """Each field of a subclass is a key that the config accepts. It needs a default, as other targets leave it out."""

    @classmethod
    def of(cls, target: Target) -> Self:
        """This source's options. The keys of other sources are skipped."""
        try:
            return msgspec.convert(target.options, cls)
        except msgspec.ValidationError as error:
            raise DriftlineError(f"the target's definition is damaged, or from a newer release: {error}") from None


class TreeOptions(SourceOptions, frozen=True, kw_only=True):
    """The options of every source that reads a directory tree."""

    #: Whether `.git` and editors' temporary files are left out.
    default_ignores: bool = True


def allow_only_one(target: Target, *keys: str) -> None:
    """Raise ParseError if a target sets more than one of these keys."""
    table = target.as_table()
    given = [key for key in keys if table.get(key)]
    if len(given) > 1:
        raise ParseError(f"has both `{given[0]}` and `{given[1]}`: keep one")
