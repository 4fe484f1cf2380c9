"""The folder or S3 prefix to which hosts export. Each file appears, and is replaced, whole."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from driftline.schemas.errors import DriftlineError, reason
from driftline.schemas.keys import printable

T = TypeVar("T")
R = TypeVar("R")

_S3_OPTIONS = ("endpoint_override", "region", "scheme")
_AT_ONCE = 16
#: How Arrow reports an answer that a request for the wrong region gets, and the region that the answer names.
_MISDIRECTED = re.compile(r"HTTP status (?:301|307|400)")
_REGION = re.compile(r"the bucket is located in '([\w-]+)'")


class Unreachable(DriftlineError):
    """The destination, or one of its files, cannot be read or written."""


class Entry(NamedTuple):
    """A file. Its path is below the destination, and its time is by the store's clock."""

    path: str
    size: int
    modified: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def partition(self, name: str) -> str:
        """The value of a folder such as host=web1 on its path."""
        return unquote(self.path.partition(f"/{name}=")[2].partition("/")[0])


def folder_of(table: str, **partitions: str) -> str:
    return "/".join([table, *(f"{name}={quote(value, safe='')}" for name, value in partitions.items())])


class Destination(ABC):
    def __init__(self, place: str) -> None:
        self.name = printable(re.sub(r"(?<=://)[^/]*@", "", place))

    @abstractmethod
    def files(self, folder: str) -> list[Entry]:
        """All files below a folder, by their paths."""

    @abstractmethod
    def hosts_in(self, table: str) -> list[str]:
        """The hosts that have a folder in a table."""

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def open(self, path: str) -> Any:
        """A file to read parts of."""

    @abstractmethod
    def write(self, path: str, data: bytes) -> None: ...

    @abstractmethod
    def remove(self, path: str) -> None: ...

    def each(self, fetch: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Fetch many things, at once where that is quicker."""
        return list(map(fetch, items))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            cause = reason(error) if isinstance(error, OSError) and error.filename else str(error)
            raise Unreachable(f"cannot use {self.name}: {printable(cause)}") from None


def open_destination(place: str) -> Destination:
    if not place.strip():
        raise DriftlineError("the destination is empty: give a folder or s3://BUCKET/PREFIX")
    is_url = "://" in place or place.startswith("s3:")
    return _Bucket(place) if is_url and not place.startswith("file://") else _Folder(place)


class _Folder(Destination):
    def __init__(self, place: str) -> None:
        super().__init__(place)
        self._root = os.path.abspath(os.path.expanduser(place.removeprefix("file://")))

    def _listed(self, folder: str) -> list[os.DirEntry[str]]:
        with self._reaching(), suppress(FileNotFoundError, NotADirectoryError):
            return sorted(os.scandir(f"{self._root}/{folder}"), key=lambda entry: entry.name)
        return []

    def files(self, folder: str) -> list[Entry]:
        found = []
        for entry in self._listed(folder):
            path = f"{folder}/{entry.name}"
            if entry.is_dir(follow_symlinks=False):
                try:
                    found += self.files(path)
                except Unreachable:  # One host's closed folder must not hide the others. To read it says why.
                    found.append(Entry(f"{path}/", 0, 0))
            elif not entry.name.startswith("."):
                with self._reaching(), suppress(FileNotFoundError):
                    found.append(Entry(path, entry.stat().st_size, entry.stat().st_mtime_ns // 1000))
        return found

    def hosts_in(self, table: str) -> list[str]:
        return _host_names(entry.name for entry in self._listed(table))

    def read(self, path: str) -> bytes:
        with self._reaching(), self.open(path) as file:
            return bytes(file.read())

    def open(self, path: str) -> Any:
        with self._reaching():
            return open(f"{self._root}/{path}", "rb")

    def write(self, path: str, data: bytes) -> None:
        """Query engines skip a name that starts with a dot, and the next write reuses one that a kill has left."""
        folder, name = os.path.split(f"{self._root}/{path}")
        with self._reaching():
            os.makedirs(folder, exist_ok=True)
            try:
                with open(temporary := f"{folder}/.{name}.tmp", "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(temporary, f"{folder}/{name}")
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(temporary)

    def remove(self, path: str) -> None:
        with self._reaching():
            os.unlink(f"{self._root}/{path}")


class _Bucket(Destination):
    """Credentials, and by default the endpoint and the region, come from where the AWS tools look."""

    def __init__(self, place: str) -> None:
        super().__init__(place)
        with self._reaching():
            url = urlsplit(place)
        options = dict(parse_qsl(url.query))
        if url.scheme != "s3" or not url.netloc or "@" in url.netloc or options.keys() - set(_S3_OPTIONS):
            raise DriftlineError(
                f"{self.name} is not a destination: give a folder or s3://BUCKET/PREFIX, "
                f"with no credentials and no options but {', '.join(_S3_OPTIONS)}"
            )
        if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
            options.setdefault("endpoint_override", endpoint)
        self._options = options
        self._root = f"{url.netloc}{url.path}".rstrip("/")
        with self._reaching():
            self._connect()

    def _connect(self) -> None:
        from pyarrow import fs

        retries = fs.AwsStandardS3RetryStrategy(max_attempts=2)
        self._store = fs.S3FileSystem(
            **self._options, connect_timeout=5, request_timeout=30, retry_strategy=retries, allow_delayed_open=True
        )

    def _listed(self, folder: str, recursive: bool) -> list[Any]:
        """Every use of a destination starts with a listing, so this is where the bucket's region is found out."""
        from pyarrow import fs

        selector = fs.FileSelector(f"{self._root}/{folder}", allow_not_found=True, recursive=recursive)
        with self._reaching():
            try:
                return list(self._store.get_file_info(selector))
            except OSError as error:
                if not _MISDIRECTED.search(str(error)):
                    raise
                if (region := self._other_region()) is None:
                    raise OSError(f"{error}. If the bucket is in another region, add ?region=NAME") from None
            self._options["region"] = region
            self._connect()
            return list(self._store.get_file_info(selector))

    def _other_region(self) -> str | None:
        """The region that the store itself names for the bucket, if it is not the one that was asked."""
        try:
            self._store.get_file_info(self._root)
        except OSError as error:
            if named := _REGION.search(str(error)):
                return named[1]
        return None

    def files(self, folder: str) -> list[Entry]:
        found = (info for info in self._listed(folder, True) if info.is_file and not info.base_name.startswith("."))
        return sorted(Entry(info.path[len(self._root) + 1 :], info.size, info.mtime_ns // 1000) for info in found)

    def hosts_in(self, table: str) -> list[str]:
        return _host_names(info.base_name for info in self._listed(table, False))

    def read(self, path: str) -> bytes:
        with self._reaching(), self.open(path) as file:
            return bytes(file.read())

    def open(self, path: str) -> Any:
        with self._reaching():
            return self._store.open_input_file(f"{self._root}/{path}")

    def write(self, path: str, data: bytes) -> None:
        with self._reaching(), self._store.open_output_stream(f"{self._root}/{path}", compression=None) as stream:
            stream.write(data)

    def remove(self, path: str) -> None:
        with self._reaching():
            self._store.delete_file(f"{self._root}/{path}")

    def each(self, fetch: Callable[[T], R], items: Sequence[T]) -> list[R]:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return list(pool.map(fetch, items))


def _host_names(folders: Iterator[str]) -> list[str]:
    return sorted(unquote(name.removeprefix("host=")) for name in folders if name.startswith("host="))
