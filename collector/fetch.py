"""Get a document's text from a file, a folder, stdin or a command. It is never written anywhere."""

import gzip
import io
import os
import selectors
import signal
import subprocess
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from driftline.collector.disk import documents_in, explain_failure, read_bytes
from driftline.collector.text import written_text
from driftline.schemas.config import Target
from driftline.schemas.errors import DriftlineError, ParseError, Unreadable, reason
from driftline.schemas.keys import printable
from driftline.schemas.times import seconds

_MOST_HANDED_IN = 1 << 30
_STDERR_KEPT = 8192
#: A command's own message may quote a secret, so only these phrases are taken from it.
_KNOWN_CAUSES = (
    "connection refused",
    "could not connect",
    "no such host",
    "timed out",
    "authentication failed",
    "no valid credential",
    "expired",
    "unauthorized",
    "forbidden",
    "permission denied",
    "state lock",
    "does not exist",
    "no such file or directory",
    "not found",
    "syntax error",
)


class Part(NamedTuple):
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


def read_path(path: str, limit_mb: int) -> list[Part]:
    def refuse(error: OSError) -> NoReturn:
        raise Unreadable(explain_failure(error.filename or path, error))

    try:
        files = documents_in(path, refuse) if os.path.isdir(path) else [(path, os.stat(path))]
        parts = [
            Part(printable(name), read_bytes(name, limit_mb << 20), info.st_ctime_ns // 1000) for name, info in files
        ]
    except OSError as error:
        refuse(error)
    except DriftlineError as error:
        raise Unreadable(str(error)) from None
    if not parts:
        raise Unreadable(f"{printable(path)} holds no JSON, YAML or CSV file")
    return parts


def unpack(part: Part, limit_mb: int, may_be_empty: bool = False) -> str:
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


def run_command(target: Target, interrupt: Callable[[int], None] | None) -> Part:
    """No shell is involved. Its arguments and its messages may hold secrets, so neither is ever shown."""
    name = f"the output of {printable(os.path.basename(target.command[0]))}"
    program = name.removeprefix("the output of ")
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            target.command, cwd=target.cwd, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except (OSError, ValueError) as error:
        cause = reason(error) if isinstance(error, OSError) else "an argument holds a NUL"
        raise Unreadable(f"cannot run {program}: {cause}") from None
    with process:
        try:
            output, errors = _drain(process, program, target, interrupt)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if not process.returncode:
        return Part(name, output)
    said = errors.decode(errors="replace").lower()
    cause = next((f": {phrase}" for phrase in _KNOWN_CAUSES if phrase in said), "; run it by hand to see why")
    how = (
        f"was killed by signal {-process.returncode}"
        if process.returncode < 0
        else f"exited with status {process.returncode}"
    )
    return Part(name, output, failure=f"{program} {how}{cause}")


def _drain(
    process: subprocess.Popen[bytes], program: str, target: Target, interrupt: Callable[[int], None] | None
) -> tuple[bytes, bytes]:
    assert process.stdout is not None
    assert process.stderr is not None
    output, errors = bytearray(), bytearray()
    deadline = time.monotonic() + seconds(target.timeout)
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, output)
        selector.register(process.stderr, selectors.EVENT_READ, errors)
        while True:
            # A helper that it left behind, such as an SSH master, may hold the pipes open after it has ended.
            ended = process.poll() is not None
            ready = selector.select(0 if ended else 0.1 if selector.get_map() else 0.005)
            if ended and not ready:
                return bytes(output), bytes(errors)
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 20):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            del errors[:-_STDERR_KEPT]
            if len(output) > target.max_output_mb << 20:
                raise Unreadable(f"{program} printed more than max_output_mb = {target.max_output_mb}")
            if time.monotonic() > deadline:
                raise Unreadable(f"{program} timed out after {target.timeout}")
            if interrupt:
                interrupt(0)
