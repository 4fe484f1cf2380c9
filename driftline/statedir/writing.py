"""Write the small files that a state directory holds beside its database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from driftline.schemas.errors import StoreError, reason
from driftline.schemas.keys import printable
from driftline.system.files import write_atomically


@contextmanager
def storing(path: str) -> Iterator[None]:
    """Create a state file's folder, and report a failure to write as a StoreError rather than as a blind spot."""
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


def store_file(path: str, data: bytes, durable: bool = True) -> None:
    """Replace a state file atomically. Only the directory's owner may read it."""
    with storing(path):
        write_atomically(path, data, durable=durable)
