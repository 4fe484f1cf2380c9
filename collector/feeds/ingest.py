"""Documents that `driftline ingest` supplies."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from driftline.collector.feeds.transport import Fetched
from driftline.collector.watcher import Notify, Watcher
from driftline.schemas.errors import DriftlineError
from driftline.system.files import explain_failure

_MAX_BYTES = 1 << 30


class IngestTransport(NamedTuple):
    #: Whether earlier documents are kept in a history.
    has_history: bool

    def fetch(self, interrupt: Callable[[int], None] | None) -> list[Fetched]:
        if not self.has_history:
            raise DriftlineError("it is fed by `driftline ingest`, so there is nothing to read: see `driftline status`")
        return []

    def watchers(self, notify: Notify) -> list[Watcher]:
        return []


def read_handed_in(file: str) -> bytes:
    """Read a file that may be a pipe, such as stdin or a shell's <(...)."""
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as stream:
            data = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise DriftlineError(explain_failure(file, error)) from None
    if len(data) > _MAX_BYTES:
        raise DriftlineError(f"the input is larger than {_MAX_BYTES >> 20} MiB")
    return data
