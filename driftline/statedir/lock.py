"""Lock a state directory, and keep other users out of it."""

import fcntl
import os
from contextlib import suppress

from driftline.schemas.errors import StoreError, reason
from driftline.schemas.keys import printable
from driftline.statedir.names import StateDir
from driftline.statedir.ownership import give_to_owner_of, hand_back


class Lock:
    """The lock that the one writing process holds. The kernel releases it when that process dies."""

    def __init__(self, state: StateDir) -> None:
        self._state, self._held = state, False
        if "?" in (path := os.path.realpath(state.path)):  # DuckDB reads what follows as options, and loses its WAL.
            raise StoreError(
                f"DuckDB cannot write below {printable(path)}: name a state directory without a `?` in its path"
            )
        try:
            _make_private(state)
            self._descriptor = os.open(state.lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            give_to_owner_of(state.path, self._descriptor)
        except OSError as error:
            raise StoreError(f"cannot use {printable(state.path)} as the state directory: {reason(error)}") from None

    def acquire(self, role: str) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        # One overwrite of a fixed length, which works on a full disk too.
        os.pwrite(self._descriptor, f"{role} {os.getpid()}".ljust(32).encode(), 0)
        self._held = True
        return True

    def holder(self) -> tuple[str, str]:
        """The role and the process id of whoever took the lock last."""
        role, _, pid = os.pread(self._descriptor, 32, 0).decode(errors="replace").strip().partition(" ")
        return role, pid

    def close(self) -> None:
        if self._held:
            with suppress(OSError):  # The directory is gone.
                hand_back(self._state)
        os.close(self._descriptor)


def _make_private(state: StateDir) -> None:
    os.makedirs(state.path, mode=0o700, exist_ok=True)
    if os.stat(state.path).st_mode & 0o077:
        is_state_dir = os.path.exists(state.lock) or os.path.exists(state.key)
        if not is_state_dir and set(os.listdir(state.path)) - {"lost+found"}:
            raise StoreError(
                f"{printable(state.path)} holds other files and is open to other users: "
                "give --state-dir a folder of its own"
            )
        os.chmod(state.path, 0o700)


def daemon_of(state: StateDir) -> int | None:
    """The process id of the state directory's daemon, if a daemon was the last to take the lock."""
    with suppress(OSError, ValueError), open(state.lock, "rb") as file:
        role, pid = file.read().split()
        return int(pid) if role == b"daemon" else None
    return None
