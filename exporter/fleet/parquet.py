"""Read and write one Parquet file of a destination."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import pyarrow
from pyarrow import parquet

from driftline.exporter.fleet.destination import Destination
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import printable

R = TypeVar("R")


def write_groups(
    destination: Destination,
    path: str,
    groups: Iterable[Any],
    notes: Mapping[str, str],
    indexed: bool | list[str] = True,
) -> None:
    """Write tables of one schema, each as row groups of its own.

    `notes` go into the file's metadata. `indexed` says which columns get the statistics by which a reader skips groups.
    """
    first, *rest = groups
    buffer = pyarrow.BufferOutputStream()
    options = {"compression": "zstd", "write_page_checksum": True, "write_statistics": indexed}
    with parquet.ParquetWriter(buffer, first.schema, **options) as writer:
        for table in (first, *rest):
            writer.write_table(table)
        writer.add_key_value_metadata(dict(notes))
    destination.write(path, buffer.getvalue())


def read_whole(destination: Destination, path: str) -> tuple[Any, dict[str, str]]:
    """A file's rows and its notes. Raises Damaged only for what is in the file, never for the way to it."""

    def load() -> tuple[Any, dict[str, str]]:
        data = destination.read(path)
        with _parsing(path):
            file = parquet.ParquetFile(pyarrow.BufferReader(data), page_checksum_verification=True)
            return file.read(use_threads=False), notes_of(file)

    return _patiently(load)


def read_some(destination: Destination, path: str, pick: Callable[[Any], R]) -> R:
    """What `pick` reads of a file, of which no more is fetched."""

    def load() -> R:
        with destination.open(path) as source, _parsing(path):
            return pick(parquet.ParquetFile(source, page_checksum_verification=True))

    return _patiently(load)


def notes_of(file: Any) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in (file.metadata.metadata or {}).items()}


@contextmanager
def _parsing(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, pyarrow.ArrowException):
        raise Damaged(f"{printable(path)} is damaged or half written") from None


class Damaged(DriftlineError):
    """A file of the destination is not what Driftline wrote, or is from a newer release."""


def _patiently(load: Callable[[], R]) -> R:
    """Load a file. One that is replaced while an object store sends it looks damaged, so it is tried again."""
    for _ in range(2):
        with suppress(Damaged):
            return load()
    return load()
