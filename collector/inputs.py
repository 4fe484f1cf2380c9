"""A file, or a folder of documents, that is read again when it changes."""

import os
import stat
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from driftline.collector.signatures import UNTRUSTED, signature, trusted_signature
from driftline.schemas.errors import DriftlineError
from driftline.system.files import documents_in

T = TypeVar("T")

_MISSING = -1
#: A changed file is read once it has not changed for `_QUIET` seconds, or after `_MAX_WAIT` seconds at the latest.
_QUIET, _MAX_WAIT = 0.1, 2.0


class Input(Generic[T]):
    """A file that is parsed when it changes. Links are followed, so a rename or a new link target is noticed."""

    def __init__(self, path: str, read: Callable[[], T]) -> None:
        self.path = path
        self._read = read
        self._signature = UNTRUSTED
        #: Why the file as it is now cannot be used.
        self.error: str | None = None

    def _current(self, trusted: bool) -> int:
        info = self._stat()
        if info is None:
            return _MISSING
        if stat.S_ISDIR(info.st_mode):
            return hash(tuple((path, signature(each)) for path, each in documents_in(self.path)))
        return trusted_signature(info, time.time_ns()) if trusted else signature(info)

    def _stat(self) -> os.stat_result | None:
        try:
            return os.stat(self.path)
        except OSError:
            return None

    def changed(self) -> int | None:
        """The file's new signature, if it is not the one last read."""
        current = self._current(trusted=False)
        return None if current == self._signature else current

    def forget(self) -> None:
        """Count the file as changed."""
        self._signature = UNTRUSTED

    def reload(self) -> T | None:
        """Read the file again. None if it is broken, which leaves the last good version in force."""
        self._signature = self._current(trusted=True)
        try:
            value = self._read()
        except DriftlineError as error:
            self.error = str(error)
            return None
        self.error = None
        return value


def settled_change(inputs: Sequence[Input[Any]]) -> bool:
    """Whether any of the inputs has changed. If so, waits until they have been saved in full."""
    seen = [each.changed() for each in inputs]
    if all(signature is None for signature in seen):
        return False
    deadline = time.monotonic() + _MAX_WAIT
    while time.monotonic() < deadline:
        time.sleep(_QUIET)
        seen, before = [each.changed() for each in inputs], seen
        if seen == before:
            break
    return True
