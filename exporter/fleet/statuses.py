"""The status files of a destination: one for each host, which is all that a reader of the current state needs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import pyarrow
from msgspec import Struct

from driftline.exporter.fleet.destination import Destination, StoredFile, folder_of
from driftline.exporter.fleet.parquet import Damaged, read_whole, write_groups
from driftline.schemas.errors import DriftlineError
from driftline.schemas.fleet import EXPORT_FORMAT, HostStatus
from driftline.schemas.keys import printable
from driftline.schemas.times import SECOND

STATUS = "status"
_RETIRED = "_retired"
#: An object store dates a file to the second, so a file that is younger than this may change and keep its date.
_SETTLE_TIME = 2 * SECOND


class _Header(Struct):
    format: int


class StatusFile(NamedTuple):
    entry: StoredFile
    #: The file's status, or why it cannot be read.
    status: HostStatus | str
    read_at: int


class Listing(NamedTuple):
    #: A host has several if several machines, or state directories, export under its name.
    files: dict[str, list[StatusFile]]
    retired_at: dict[str, int]


def write_status(destination: Destination, name: str, status: HostStatus) -> None:
    row = pyarrow.table({"status": [msgspec.json.encode(status).decode()]})
    write_groups(destination, f"{folder_of(STATUS, host=status.host)}/{name}.parquet", [row], {}, indexed=False)


def status_files(destination: Destination, host: str) -> dict[str, StoredFile]:
    """A host's status files, by the names under which they were written."""
    entries = destination.files(folder_of(STATUS, host=host))
    return {entry.name.removesuffix(".parquet"): entry for entry in entries if entry.name.endswith(".parquet")}


def read_statuses(destination: Destination, host: str) -> Iterator[tuple[StoredFile, HostStatus]]:
    """Read a host's statuses, skipping the damaged ones."""
    for entry in status_files(destination, host).values():
        with suppress(Damaged):
            yield entry, _read_status(destination, entry.path)


def retire(destination: Destination, host: str, files: Sequence[StatusFile]) -> None:
    """Mark a host as gone. Its history stays, and its next export brings it back."""
    destination.write(f"{folder_of(STATUS, host=host)}/{_RETIRED}", b"This host is no longer expected to export.\n")
    for file in files:
        destination.remove(file.entry.path)


class StatusReader:
    """Reads all hosts' statuses, fetching only the files that have changed since its last listing."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._cache: dict[StoredFile, StatusFile] = {}
        self._first_listed: dict[StoredFile, int] = {}

    def read(self, now: int) -> Listing:
        entries = [entry for entry in self._destination.files(STATUS) if entry.partition("host")]
        statuses = [entry for entry in entries if entry.path.endswith((".parquet", "/"))]
        self._first_listed = {entry: self._first_listed.get(entry, now) for entry in statuses}
        known = {entry: self._cache[entry] for entry in statuses if self._is_cached(entry)}
        due = [entry for entry in statuses if entry not in known]
        loaded = self._destination.each(self._load, due)
        self._cache = known | {entry: StatusFile(entry, found, now) for entry, found in zip(due, loaded, strict=True)}
        files: dict[str, list[StatusFile]] = {}
        for entry in statuses:
            files.setdefault(entry.partition("host"), []).append(self._cache[entry])
        return Listing(files, {entry.partition("host"): entry.modified for entry in entries if entry.name == _RETIRED})

    def _is_cached(self, entry: StoredFile) -> bool:
        if (file := self._cache.get(entry)) is None or isinstance(file.status, str):
            return False
        has_precise_time = entry.modified % SECOND != 0
        return has_precise_time or file.read_at > min(entry.modified, self._first_listed[entry]) + _SETTLE_TIME

    def _load(self, entry: StoredFile) -> HostStatus | str:
        try:
            return _read_status(self._destination, entry.path)
        except DriftlineError as error:
            return str(error)


def _read_status(destination: Destination, path: str) -> HostStatus:
    rows, _ = read_whole(destination, path)
    try:
        text = rows["status"][0].as_py()
        if (format := msgspec.json.decode(text, type=_Header).format) > EXPORT_FORMAT:
            raise Damaged(f"its export has format {format}, from a newer release: upgrade Driftline to read it")
        return msgspec.json.decode(text, type=HostStatus)
    except (LookupError, TypeError, msgspec.DecodeError):
        raise Damaged(f"{printable(path)} is not a status that this release can read") from None
