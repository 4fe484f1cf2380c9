"""A folder or S3 prefix of Parquet files, partitioned by host, target and day."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import pyarrow
from pyarrow import fs, parquet

from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import printable

_PARTITIONS = ("host", "target", "day")
_PART = re.compile(r"part-(\w+)-\d+-(\d+)\.parquet")
_S3_OPTIONS = ("endpoint_override", "region", "scheme")


class Destination:
    def __init__(self, place: str) -> None:
        self._local = "://" not in place or place.startswith("file://")
        self.name = printable(re.sub(r"(?<=://)[^/]*@", "", place))
        with self._reaching():
            if self._local:
                self._files, self._root = fs.LocalFileSystem(), os.path.abspath(place.removeprefix("file://"))
            else:
                self._files, self._root = self._s3(place)

    def _s3(self, place: str) -> tuple[Any, str]:
        """Credentials, and by default the endpoint and the region, come from where the AWS tools look."""
        url = urlsplit(place)
        options = dict(parse_qsl(url.query))
        if url.scheme != "s3" or not url.netloc or "@" in url.netloc or options.keys() - set(_S3_OPTIONS):
            raise DriftlineError(
                f"{self.name} is not a destination: give a folder or s3://BUCKET/PREFIX, "
                f"with no credentials and no options but {', '.join(_S3_OPTIONS)}"
            )
        if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
            options.setdefault("endpoint_override", endpoint)
        retries = fs.AwsStandardS3RetryStrategy(max_attempts=2)
        files = fs.S3FileSystem(**options, connect_timeout=5, request_timeout=30, retry_strategy=retries)
        return files, f"{url.netloc}{url.path}".rstrip("/")

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pyarrow.ArrowException) as error:
            raise DriftlineError(f"cannot use {self.name}: {printable(str(error))}") from None

    def folder(self, table: str, host: str, target: str) -> str:
        return f"{self._root}/{table}/host={quote(host, safe='')}/target={quote(target, safe='')}"

    def _parts(self, folder: str) -> Iterator[tuple[str, re.Match[str]]]:
        with self._reaching():
            listing = self._files.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
        return ((info.path, match) for info in listing if (match := _PART.fullmatch(info.base_name)))

    def last_snapshot(self, folder: str, store_id: str) -> int:
        return max((int(match[2]) for _, match in self._parts(folder) if match[1] == store_id), default=0)

    def write(self, folder: str, day: str, store_id: str, snapshots: tuple[int, int], rows: Any) -> None:
        """Write one file, which appears whole or not at all."""
        buffer = pyarrow.BufferOutputStream()
        parquet.write_table(rows, buffer, compression="zstd")
        folder = f"{folder}/day={day}"
        path = f"{folder}/part-{store_id}-{snapshots[0]:012d}-{snapshots[1]:012d}.parquet"
        with self._reaching():
            if self._local:
                _write_file(path, f"{folder}/.{store_id}.tmp", buffer.getvalue())
            else:
                with self._files.open_output_stream(path) as stream:  # S3 shows an object only once it is complete.
                    stream.write(buffer.getvalue())

    def dataset(self, table: str) -> Any:
        """All hosts' files of one table, or None if there are none."""
        from pyarrow import dataset

        base = f"{self._root}/{table}"
        paths = [path for path, _ in self._parts(base)]
        partitioning = dataset.partitioning(pyarrow.schema([(n, pyarrow.string()) for n in _PARTITIONS]), flavor="hive")
        with self._reaching():
            options = {"filesystem": self._files, "partitioning": partitioning, "partition_base_dir": base}
            return dataset.dataset(paths, format="parquet", **options) if paths else None


def _write_file(path: str, temporary: str, data: Any) -> None:
    """Query engines skip a name that starts with a dot, and the next export reuses one that a kill left."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with open(temporary, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
