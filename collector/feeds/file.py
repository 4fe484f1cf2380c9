"""A document in a file, or several in a folder."""

import os
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from driftline.collector.feeds.transport import Fetched
from driftline.collector.inputs import Input, settled_change
from driftline.collector.watcher import ChangeNotice, Notify, Poller, Watcher
from driftline.schemas.errors import DriftlineError, Unreadable
from driftline.schemas.keys import printable
from driftline.system.files import documents_in, explain_failure, read_bytes


class FileTransport(NamedTuple):
    path: str
    limit_mb: int

    def fetch(self, interrupt: Callable[[int], None] | None) -> list[Fetched]:
        return read_path(self.path, self.limit_mb)

    def watchers(self, notify: Notify) -> list[Watcher]:
        file = Input(self.path, lambda: None)
        file.reload()

        def has_changed() -> bool:
            changed = settled_change([file])
            if changed:
                file.reload()
            return changed

        return [Poller(has_changed, ChangeNotice(), notify)]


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
