"""Small file operations that must be done in exactly one way."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter

from driftline.schemas.errors import DriftlineError, StoreError, nearest, reason
from driftline.schemas.keys import KeyPath, printable

#: Never follows a link, and never waits on a FIFO that was swapped in.
OPEN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
OPEN_FOLDER = os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY
TEMPORARY_PREFIX = ".driftline-"

_DOCUMENT_TYPES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv", ".tfstate")

#: The signature of a file that must be read again whatever its metadata says.
UNTRUSTED = 0
_FILE_SIGNATURE = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def now() -> int:
    return time.time_ns() // 1000


def signature(info: os.stat_result) -> int:
    """Changes when a file does. A folder's leaves out the times, which only follow its entries."""
    if stat.S_ISDIR(info.st_mode):
        return hash((info.st_ino, info.st_dev, info.st_mode, info.st_uid, info.st_gid))
    return hash(_FILE_SIGNATURE(info))


def trusted_signature(info: os.stat_result, read_at_ns: int) -> int:
    """A file changed within a clock tick of being read could change again and keep its timestamps."""
    tick = _TICK_NS if info.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    return UNTRUSTED if abs(read_at_ns - info.st_ctime_ns) < tick else signature(info)


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_below(root: int, path: KeyPath) -> int:
    """Open a folder one step at a time, so that no link is followed and no path is too long."""
    folder = os.open(path[0] if path else ".", OPEN_FOLDER, dir_fd=root)
    for name in path[1:]:
        parent = folder
        try:
            folder = os.open(name, OPEN_FOLDER, dir_fd=parent)
        finally:
            os.close(parent)
    return folder


def signatures_in(root: int, path: KeyPath) -> tuple[dict[str, int], set[str]]:
    """The signature of each entry of a folder, and which of them are folders. A rescan spends its time here."""
    found, folders, joined = {}, set(), "/".join(path)
    # In one call, which may follow a link that was swapped in above: that can only make a path look stale.
    descriptor = os.open(joined, OPEN_FOLDER, dir_fd=root) if 0 < len(joined) < 1000 else open_below(root, path)
    try:
        for name in os.listdir(descriptor):
            try:
                info = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            if stat.S_ISDIR(info.st_mode):
                folders.add(name)
                found[name] = signature(info)
            else:
                found[name] = hash(_FILE_SIGNATURE(info))
    finally:
        os.close(descriptor)
    return found, folders


def explain_failure(path: str, error: OSError) -> str:
    """Why a path cannot be used, with the nearest name that exists."""
    hint = ""
    if isinstance(error, FileNotFoundError):
        with suppress(OSError):
            hint = nearest(os.path.basename(path), os.listdir(os.path.dirname(path) or "."))
    return f"{printable(path)}: {reason(error)}{hint}"


def read_bytes(path: str, limit: int) -> bytes:
    """Read a file that the user named."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
            info = os.fstat(file.fileno())
            if not stat.S_ISREG(info.st_mode):
                raise DriftlineError(f"{printable(path)}: not a regular file")
            if info.st_size > limit:
                raise DriftlineError(f"{printable(path)}: larger than the limit of {limit >> 20} MiB")
            return file.read()
    except OSError as error:
        raise DriftlineError(explain_failure(path, error)) from None


def documents_in(folder: str, on_error: Callable[[OSError], None] | None = None) -> list[tuple[str, os.stat_result]]:
    """The files below a folder that a tool may have written, in a fixed order."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and name.lower().removesuffix(".gz").endswith(_DOCUMENT_TYPES):
                try:
                    found.append((path := os.path.join(parent, name), os.stat(path)))
                except OSError as error:
                    if on_error:
                        on_error(error)
    return found


def write_atomically(path: str, data: bytes, mode: int = 0o600, durable: bool = True) -> None:
    """Readers see the old file or the new one, never a part."""
    folder = os.path.dirname(path) or "."
    temporary = os.path.join(folder, f"{TEMPORARY_PREFIX}{os.urandom(6).hex()}")
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    if durable:
        with closing(os.open(folder, os.O_RDONLY)) as descriptor:
            os.fsync(descriptor)


@contextmanager
def storing(path: str) -> Iterator[None]:
    """Prepare to write a file in the state directory. A failure is the store's, not a blind spot of the target."""
    try:
        _make_private_folder(os.path.dirname(path))
        yield
    except OSError as error:
        raise StoreError(f"cannot write {printable(path)}: {reason(error)}") from None


def _make_private_folder(path: str) -> None:
    if not os.path.isdir(path):
        _make_private_folder(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
