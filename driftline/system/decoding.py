"""Turn the bytes of a file or a feed into text. `json.detect_encoding` names the codec, whatever the format is.

Text that is written for Driftline is normalised. A watched file keeps its BOM and CRs, which its own program may heed.
"""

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


def encoding_of(data: bytes) -> str:
    """The codec of a watched file: UTF-8, unless a BOM says otherwise. Without one, NULs mean a binary file."""
    codec = json.detect_encoding(data)
    if codec not in ("utf-16", "utf-32"):
        return "utf-8"
    # A codec with a byte order keeps the BOM in the text, so that the text encodes to the same bytes again.
    return f"{codec}-le" if data.startswith(codecs.BOM_LE) else f"{codec}-be"


def is_binary(data: bytes) -> bool:
    """Whether a file is certainly binary. This is quicker than `file_text`, which finds a few more."""
    return 0 in data and encoding_of(data) == "utf-8"


def file_text(data: bytes) -> str | None:
    """The text of a watched file, with its BOM and CRs, or None if it is binary. Invalid bytes become surrogates."""
    try:
        text = data.decode(encoding_of(data), "surrogateescape")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def written_text(data: bytes, errors: str = "strict") -> str:
    """The text of a record, a config or a feed, with LF line ends and no BOM. `errors` is as for `bytes.decode`."""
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
    """The number of the first line that holds invalid bytes, which decoding turned into surrogates."""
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
            cause += "; there is a no-break space here, perhaps pasted from a web page"
        raise ParseError(cause, error.line).in_file(printable(path)) from None
