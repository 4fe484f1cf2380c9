"""Turn bytes into text. This is the only module that decodes a file or a feed."""

import codecs
import json
from collections.abc import Callable
from typing import TypeVar

from driftline.schemas.errors import ParseError
from driftline.schemas.keys import printable
from driftline.system.files import read_bytes

T = TypeVar("T")

MAX_RECORD_BYTES = 256 << 20
#: A larger actual file is compared by its checksum alone.
MAX_TEXT_BYTES = 4 << 20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def encoding_of(data: bytes) -> str:
    return next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")


def is_binary(data: bytes) -> bool:
    """A quick test that is never wrong when it says yes."""
    return 0 in data and encoding_of(data) == "utf-8"


def file_text(data: bytes) -> str | None:
    """The text of an actual file with its BOM and CRs, or None for binary. Stray bytes become surrogates."""
    try:
        text = data.decode(encoding_of(data), "surrogateescape")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def written_text(data: bytes, errors: str = "strict") -> str:
    """The text of a record, a config or a feed, with LF line ends. `errors` is the codec's."""
    codec = json.detect_encoding(data)
    try:
        text = data.decode(codec, errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ParseError(f"this is not {error.encoding.upper()} text: save the file as UTF-8", line) from None
    if "\0" in text:
        raise ParseError("a NUL byte: this is not a text file", line_at(text, text.index("\0")))
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def first_undecoded_line(text: str) -> int | None:
    """The first line with bytes that were kept as they are, because they do not decode."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return line_at(text, error.start)
    return None


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def parse_file(path: str, parse: Callable[[str], T]) -> T:
    """Parse a file that a person wrote. An error names the file and the line."""
    text = ""
    try:
        return parse(text := written_text(read_bytes(path, MAX_RECORD_BYTES)))
    except ParseError as error:
        near = text.split("\n")[max(0, error.line - 2) : error.line] if error.line else []
        cause = error.cause
        if "\xa0" in "".join(near):
            cause += "; there is a no-break space here, as text pasted from a page has"
        raise ParseError(cause, error.line).in_file(printable(path)) from None
