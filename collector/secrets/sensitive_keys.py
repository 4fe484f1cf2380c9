"""The keys that were ever sensitive. They are kept beside the database, so that `check` honours them too."""

import os
from collections.abc import Container, Iterable

from driftline.schemas.errors import StoreError, reason
from driftline.schemas.keys import Key, KeyPath, Style, parse_resource, parse_suffix, show_resource, show_suffix
from driftline.schemas.traits import LayoutTraits, Unit
from driftline.statedir.writing import store_file, storing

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
    if lines := _lines(style, keys):
        with storing(path), open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())


def prune_sensitive_keys(path: str, layout: LayoutTraits, known: Container[KeyPath]) -> set[KeyPath]:
    """Drop the keys of the resources that are no longer known, and return those resources."""
    keys = load_sensitive_keys(path, layout.style)
    gone = {key.resource for key in keys if not _is_known(key.resource, layout, known)}
    if gone:
        store_file(path, _lines(layout.style, (key for key in keys if key.resource not in gone)))
    return gone


def _is_known(resource: KeyPath, layout: LayoutTraits, known: Container[KeyPath]) -> bool:
    """A file inside an object, as in a ConfigMap, is known for as long as that object is."""
    return resource in known or (layout.unit is Unit.OBJECT and resource[:-1] in known)


def _lines(style: Style, keys: Iterable[Key]) -> bytes:
    lines = (f"\n{show_resource(style, key.resource)}\t{show_suffix(style, key.attribute)}{_END}" for key in keys)
    return "".join(lines).encode()
