"""Write the side files of a state directory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from driftline.schemas.errors import StoreError, reason
from driftline.schemas.keys import printable
from driftline.system.files import write_atomically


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


def store_file(path: str, data: bytes, durable: bool = True) -> None:
    """Replace a side file atomically. Only the directory's owner may read it."""
    with storing(path):
        write_atomically(path, data, durable=durable)
