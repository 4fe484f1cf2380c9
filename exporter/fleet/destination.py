"""The folder or S3 prefix to which hosts export. A reader never sees a file that is half written."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import printable

T = TypeVar("T")
R = TypeVar("R")

_S3_OPTIONS = ("endpoint_override", "region", "scheme")
_PARALLEL_REQUESTS = 16
#: How Arrow reports a request to the wrong region, and the right region if the answer names it.
_WRONG_REGION = re.compile(r"HTTP status (?:301|307|400)")
_REGION = re.compile(r"the bucket is located in '([\w-]+)'")


class Unreachable(DriftlineError):
    """The destination, or one of its files, cannot be read or written."""


class StoredFile(NamedTuple):
    """A file of a destination. `modified` is in microseconds, by the clock of the file system or the object store."""

    path: str
    size: int
    modified: int

    @classmethod
    def of(cls, info: Any) -> "StoredFile":
        return cls(info.path, info.size, info.mtime_ns // 1000)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def partition(self, name: str) -> str:
        """The value of a folder such as host=web1 on this file's path."""
        return unquote(self.path.partition(f"/{name}=")[2].partition("/")[0])


def folder_of(table: str, **partitions: str) -> str:
    return "/".join([table, *(f"{name}={quote(value, safe='')}" for name, value in partitions.items())])


class Destination(ABC):
    """A folder or a bucket, reached through a `pyarrow.fs` file system. All paths are relative to it."""

    _fs: Any

    def __init__(self, place: str) -> None:
        self.name = printable(re.sub(r"(?<=://)[^/]*@", "", place))
        #: What names it in a command, from any folder.
        self.address = self.name

    @abstractmethod
    def files(self, folder: str) -> list[StoredFile]:
        """All files below a folder, sorted by path. Names that start with a dot are left out."""

    def hosts_in(self, table: str) -> list[str]:
        """The hosts that have a folder in a table."""
        with self._reporting_errors():
            names = [info.base_name for info in self._list(table, recursive=False)]
        return sorted(unquote(name.removeprefix("host=")) for name in names if name.startswith("host="))

    def read(self, path: str) -> bytes:
        with self._reporting_errors(), self.open(path) as file:
            return bytes(file.read())

    def open(self, path: str) -> Any:
        """Open a file for random access, so that only the parts that are read are fetched."""
        with self._reporting_errors():
            return self._fs.open_input_file(path)

    def make_local(self, path: str, local_path: str) -> None:
        """Make a file readable at a path of this machine."""
        data = self.read(path)
        with open(local_path, "wb") as file:
            file.write(data)

    def write(self, path: str, data: bytes) -> None:
        with self._reporting_errors(), self._fs.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    def remove(self, path: str) -> None:
        with self._reporting_errors():
            self._fs.delete_file(path)

    def each(self, fetch: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Call `fetch` on each item, in parallel where that is quicker."""
        return list(map(fetch, items))

    def _list(self, folder: str, recursive: bool) -> list[Any]:
        from pyarrow import fs

        return list(self._fs.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive)))

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            cause = os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else str(error)
            raise Unreachable(f"cannot use {self.name}: {printable(cause)}") from None


def open_destination(place: str) -> Destination:
    if not place.strip():
        raise DriftlineError("the destination is empty: give a folder or s3://BUCKET/PREFIX")
    is_url = "://" in place or place.startswith("s3:")
    return _Bucket(place) if is_url and not place.startswith("file://") else _Folder(place)


class _Folder(Destination):
    def __init__(self, place: str) -> None:
        from pyarrow import fs

        super().__init__(place)
        self._root = os.path.abspath(os.path.expanduser(place.removeprefix("file://")))
        self.address = printable(self._root)
        self._fs = fs.SubTreeFileSystem(os.fsencode(self._root), fs.LocalFileSystem())

    def _list(self, folder: str, recursive: bool) -> list[Any]:
        with suppress(NotADirectoryError):
            return [info for info in super()._list(folder, recursive) if _has_utf8_name(info)]
        return []

    def files(self, folder: str) -> list[StoredFile]:
        """List one folder at a time: Arrow's recursive listing follows links, and fails whole on one closed folder."""
        with self._reporting_errors():
            listed = sorted(self._list(folder, recursive=False), key=lambda info: info.base_name)
        found = []
        for info in listed:
            if _is_visible_file(info):
                found.append(StoredFile.of(info))
            elif not info.is_file and not os.path.islink(f"{self._root}/{info.path}"):
                try:
                    found += self.files(info.path)
                except Unreachable:  # It must not hide the other hosts. Reading this stand-in gives the reason.
                    found.append(StoredFile(f"{info.path}/", 0, 0))
        return found

    def make_local(self, path: str, local_path: str) -> None:
        os.symlink(f"{self._root}/{path}", local_path)

    def write(self, path: str, data: bytes) -> None:
        """Write under a temporary name, which query engines skip for its dot. The next write reuses a leftover."""
        folder, name = os.path.split(path)
        temporary = f"{folder}/.{name}.tmp"
        with self._reporting_errors():
            self._fs.create_dir(folder)
            try:
                super().write(temporary, data)
                with open(f"{self._root}/{temporary}", "rb") as file:
                    os.fsync(file.fileno())  # Arrow has no call for this.
                self._fs.move(temporary, path)
            except BaseException:
                with suppress(OSError):
                    self._fs.delete_file(temporary)
                raise


class _Bucket(Destination):
    """An S3 prefix. Its credentials, and by default its endpoint and region, are found as the AWS tools find them."""

    def __init__(self, place: str) -> None:
        super().__init__(place)
        with self._reporting_errors():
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
        with self._reporting_errors():
            self._connect()

    def _connect(self) -> None:
        from pyarrow import fs

        retries = fs.AwsStandardS3RetryStrategy(max_attempts=2)
        self._s3 = fs.S3FileSystem(
            **self._options, connect_timeout=5, request_timeout=30, retry_strategy=retries, allow_delayed_open=True
        )
        self._fs = fs.SubTreeFileSystem(self._root, self._s3)

    def _list(self, folder: str, recursive: bool) -> list[Any]:
        """Every use of a destination starts with a listing, so this is where a wrong region is corrected."""
        try:
            return super()._list(folder, recursive)
        except OSError as error:
            if not _WRONG_REGION.search(str(error)):
                raise
            if (region := self._other_region()) is None:
                raise OSError(f"{error}. If the bucket is in another region, add ?region=NAME") from None
        self._options["region"] = region
        self._connect()
        return super()._list(folder, recursive)

    def _other_region(self) -> str | None:
        """The region that the store itself names for the bucket, if it is not the one that was asked."""
        try:
            self._s3.get_file_info(self._root)
        except OSError as error:
            if named := _REGION.search(str(error)):
                return named[1]
        return None

    def files(self, folder: str) -> list[StoredFile]:
        with self._reporting_errors():
            return sorted(StoredFile.of(info) for info in self._list(folder, recursive=True) if _is_visible_file(info))

    def each(self, fetch: Callable[[T], R], items: Sequence[T]) -> list[R]:
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            return list(pool.map(fetch, items))


def _is_visible_file(info: Any) -> bool:
    return bool(info.is_file and not info.base_name.startswith("."))


def _has_utf8_name(info: Any) -> bool:
    """Whether Arrow can name a file. Driftline writes no other names, so the rest are someone else's."""
    try:
        return bool(info.base_name)
    except UnicodeDecodeError:
        return False
