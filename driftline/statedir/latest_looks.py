"""The quiet looks since each target's last snapshot. They stand outside the database, so that it stays unchanged.

Each look appends a line, and a target's last line counts. The file is not synced: after a power cut the last seconds
of looks are forgotten, which only makes a key's last clean time earlier than it was.
"""

import os
from contextlib import suppress

import msgspec

from driftline.schemas.quiet_looks import LatestLooks
from driftline.statedir.names import StateDir
from driftline.statedir.writing import store_file, storing
from driftline.system.files import closing

#: The file is written anew once this many lines have been appended.
_MAX_APPENDED = 1000
_DECODER = msgspec.json.Decoder(LatestLooks)


def load_latest_looks(state: StateDir) -> dict[str, LatestLooks]:
    found = {}
    with suppress(OSError), open(state.latest_looks, "rb") as file:
        for line in file:
            with suppress(msgspec.DecodeError):  # A line may be half written.
                latest = _DECODER.decode(line)
                found[latest.target] = latest
    return found


class LatestLooksFile:
    """The writer of that file, who must hold the state directory's lock."""

    def __init__(self, state: StateDir) -> None:
        self._path = state.latest_looks
        self._latest = load_latest_looks(state)
        self._appended = _MAX_APPENDED

    def get(self, target: str) -> LatestLooks | None:
        return self._latest.get(target)

    def put(self, latest: LatestLooks) -> None:
        """Raises StoreError, and then nothing has changed."""
        appended, self._appended = self._appended, _MAX_APPENDED  # After a failure, half a line may be left.
        if appended >= _MAX_APPENDED:
            store_file(self._path, b"".join(map(_line, (self._latest | {latest.target: latest}).values())))
            appended = 0
        else:
            with storing(self._path), closing(os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)) as file:
                os.write(file, _line(latest))
        self._latest[latest.target], self._appended = latest, appended + 1


def _line(latest: LatestLooks) -> bytes:
    return msgspec.json.encode(latest) + b"\n"
