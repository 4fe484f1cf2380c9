"""Decompress and decode a fetched document."""

import gzip
import io
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from driftline.collector.feeds.transport import Fetched
from driftline.schemas.errors import ParseError, Unreadable
from driftline.system.decoding import written_text

T = TypeVar("T")


class Text(NamedTuple):
    name: str
    text: str

    def parse(self, parser: Callable[[str], T]) -> T:
        try:
            return parser(self.text)
        except ParseError as error:
            raise Unreadable(str(error.in_file(self.name))) from None


def unpack(part: Fetched, limit_mb: int, errors: str) -> str:
    data = part.data
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read((limit_mb << 20) + 1)
    except (OSError, EOFError, zlib.error):
        raise Unreadable(f"{part.name} is cut short or damaged: its gzip stream does not end") from None
    if len(data) > limit_mb << 20:
        raise Unreadable(f"{part.name} is larger than max_output_mb = {limit_mb}")
    if data.startswith(b"PK\x03\x04"):
        raise Unreadable(f"{part.name} is a zip file. For a saved plan, use `tofu show -json`; save a sheet as CSV")
    try:
        return written_text(data, errors)
    except ParseError as error:
        raise Unreadable(str(error.in_file(part.name))) from None


def texts_of(fetched: Sequence[Fetched], limit_mb: int, errors: str) -> list[Text]:
    return [Text(part.name, unpack(part, limit_mb, errors)) for part in fetched]
