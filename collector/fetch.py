"""Get a document's text from a file, a folder, stdin or a command. It is never written anywhere."""

import gzip
import io
import os
import sys
import zlib
from typing import NamedTuple, NoReturn

from driftline.schemas.errors import DriftlineError, ParseError, Unreadable
from driftline.schemas.keys import printable
from driftline.system.decoding import written_text
from driftline.system.files import documents_in, explain_failure, read_bytes

_MOST_HANDED_IN = 1 << 30


class Fetched(NamedTuple):
    name: str
    data: bytes
    changed_at: int | None = None
    #: Why the command that printed it counts as failed.
    failure: str | None = None


def read_handed_in(file: str) -> bytes:
    """This may be a pipe, such as stdin or a shell's <(...)."""
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as stream:
            data = stream.read(_MOST_HANDED_IN + 1)
    except OSError as error:
        raise DriftlineError(explain_failure(file, error)) from None
    if len(data) > _MOST_HANDED_IN:
        raise DriftlineError(f"the input is larger than {_MOST_HANDED_IN >> 20} MiB")
    return data


def read_path(path: str, limit_mb: int) -> list[Fetched]:
    def refuse(error: OSError) -> NoReturn:
        raise Unreadable(explain_failure(error.filename or path, error))

    try:
        files = documents_in(path, refuse) if os.path.isdir(path) else [(path, os.stat(path))]
        parts = [
            Fetched(printable(name), read_bytes(name, limit_mb << 20), info.st_ctime_ns // 1000) for name, info in files
        ]
    except OSError as error:
        refuse(error)
    except DriftlineError as error:
        raise Unreadable(str(error)) from None
    if not parts:
        raise Unreadable(f"{printable(path)} holds no JSON, YAML or CSV file")
    return parts


def unpack(part: Fetched, limit_mb: int, may_be_empty: bool = False) -> str:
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
        text = _text(data)
    except ParseError as error:
        raise Unreadable(str(error.in_file(part.name))) from None
    if not text.strip() and not may_be_empty:
        raise Unreadable(f"{part.name} is empty")
    return text


def _text(data: bytes) -> str:
    try:
        return written_text(data)
    except ParseError:
        if b"\0" in data or data.lstrip().startswith((b"{", b"[")):
            raise
        return written_text(data.decode("cp1252", "replace").encode())  # What a spreadsheet on Windows calls CSV.
