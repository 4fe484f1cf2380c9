"""The keys that were ever sensitive. They are kept beside the database, so that `check` honours them too."""

import os
from collections.abc import Iterable

from driftline.schemas.errors import StoreError, reason
from driftline.schemas.keys import Key, Style, parse_resource, parse_suffix, show_resource, show_suffix
from driftline.statedir.writing import storing

_END = "\t."


def load_sensitive_keys(path: str, style: Style) -> list[Key]:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            lines = file.read().split("\n")
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise StoreError(f"cannot read {path}: {reason(error)}") from None
    rows = (line.split("\t") for line in lines if line.endswith(_END))  # A crash may have cut a line short.
    return [Key(parse_resource(style, row[0]), parse_suffix(row[1])) for row in rows if len(row) == 3]


def append_sensitive_keys(path: str, style: Style, keys: Iterable[Key]) -> None:
    lines = [f"\n{show_resource(style, key.resource)}\t{show_suffix(style, key.attribute)}{_END}" for key in keys]
    if lines:
        with storing(path), open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
            file.write("".join(lines).encode())
            file.flush()
            os.fsync(file.fileno())
