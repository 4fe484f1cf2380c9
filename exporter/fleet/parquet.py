"""Read and write one Parquet file of a destination."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, TypeVar

import pyarrow
from pyarrow import parquet

from driftline.exporter.fleet.destination import Destination
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import printable

R = TypeVar("R")

#: Arrow reports a failed allocation in zstd, Thrift or the C library as an error of input.
_NO_MEMORY = re.compile("not enough memory|bad_alloc|Cannot allocate memory|[Oo]ut of memory")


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
    remaining = iter(groups)
    first = next(remaining)
    buffer = pyarrow.BufferOutputStream()
    options = {"compression": "zstd", "write_page_checksum": True, "write_statistics": indexed}
    with parquet.ParquetWriter(buffer, first.schema, **options) as writer:
        for table in chain([first], remaining):
            writer.write_table(table)
        writer.add_key_value_metadata(dict(notes))
    destination.write(path, buffer.getvalue())


def joined(tables: Iterable[Any]) -> Any:
    """Concatenate tables that need not have the same columns."""
    return pyarrow.concat_tables(tables, promote_options="permissive")


def without_empty_columns(rows: Any) -> Any:
    return rows.select([name for name in rows.column_names if rows[name].null_count < rows.num_rows])


def has_same_rows(rows: Any, other: Any) -> bool:
    """Whether two tables are equal, but for the order of their columns and for columns that hold nothing."""
    rows, other = map(without_empty_columns, (rows, other))
    if set(rows.column_names) != set(other.column_names):
        return False
    return bool(other.select(rows.column_names).cast(rows.schema).equals(rows))


def read_whole(destination: Destination, path: str) -> tuple[Any, dict[str, str]]:
    """A file's rows and its notes."""
    return read_all(destination, path, lambda file: (file.read(use_threads=False), notes_of(file)))


def read_some(destination: Destination, path: str, pick: Callable[[Any], R]) -> R:
    """Call `pick` on a Parquet file, fetching only the parts that it reads."""
    with suppress(Damaged), destination.open(path) as source, _parsing(path):
        return pick(parquet.ParquetFile(source, page_checksum_verification=True))
    # That may have been a network error or a damaged file. Fetching the whole file first tells them apart.
    return read_all(destination, path, pick)


def read_all(destination: Destination, path: str, pick: Callable[[Any], R]) -> R:
    """Fetch a file, then call `pick` on it. Raises Damaged only for bad content, never for a failed fetch."""

    def load() -> R:
        data = destination.read(path)
        with _parsing(path):
            return pick(parquet.ParquetFile(pyarrow.BufferReader(data), page_checksum_verification=True))

    # A file that is replaced while an object store sends it looks damaged.
    for _ in range(2):
        with suppress(Damaged):
            return load()
    return load()


def notes_of(file: Any) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in (file.metadata.metadata or {}).items()}


@contextmanager
def _parsing(path: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, OSError, ValueError, KeyError, AttributeError, pyarrow.ArrowException) as error:
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            raise DriftlineError(f"there is not enough memory to read {printable(path)}") from None
        raise Damaged(f"{printable(path)} is damaged or half written") from None


class Damaged(DriftlineError):
    """A file of the destination is not what Driftline wrote, or is from a newer release."""
