"""A state directory: its privacy, its lock, its key, and the targets that it remembers."""

import fcntl
import json
import os

import msgspec
from msgspec.structs import replace

from driftline.collector.disk import storing, write_atomically
from driftline.collector.documents import TextStore
from driftline.collector.seal import KEY_BYTES, load_key
from driftline.collector.source import Setup
from driftline.collector.sources import open_source
from driftline.schemas.config import Target
from driftline.schemas.errors import StoreError, reason
from driftline.schemas.keys import printable
from driftline.schemas.layouts import Layout
from driftline.schemas.state import StateDir
from driftline.service.requests import Definitions


class Lock:
    """Held by the one process that may write. The kernel releases it when that process dies."""

    def __init__(self, state: StateDir) -> None:
        try:
            _make_private(state)
            self._descriptor = os.open(state.lock, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StoreError(f"cannot use {printable(state.path)} as the state directory: {reason(error)}") from None

    def acquire(self, role: str) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        # One overwrite of a fixed length, which works on a full disk too.
        os.pwrite(self._descriptor, f"{role} {os.getpid()}".ljust(32).encode(), 0)
        return True

    def holder(self) -> tuple[str, str]:
        """The role and the process id of whoever took the lock last."""
        role, _, pid = os.pread(self._descriptor, 32, 0).decode(errors="replace").strip().partition(" ")
        return role, pid

    def close(self) -> None:
        os.close(self._descriptor)


def _make_private(state: StateDir) -> None:
    os.makedirs(state.path, mode=0o700, exist_ok=True)
    if os.stat(state.path).st_mode & 0o077:
        if (
            not os.path.exists(state.lock)
            and set(os.listdir(state.path)) - {"lost+found"}
            and not os.path.exists(state.key)
        ):
            raise StoreError(
                f"{printable(state.path)} holds other files and is open to other users: "
                "give --state-dir a folder of its own"
            )
        os.chmod(state.path, 0o700)


def writer_key(state: StateDir) -> bytes:
    return load_key(state.key, create=not os.path.exists(state.database))


def reader_key(state: StateDir) -> bytes:
    """The stored key, so that digests match the baseline's; without a state directory, one for this run alone."""
    return load_key(state.key, create=False) if os.path.exists(state.targets) else os.urandom(KEY_BYTES)


def load_known(state: StateDir) -> Definitions:
    try:
        with open(state.targets, "rb") as file:
            return msgspec.convert(json.load(file), Definitions)
    except (FileNotFoundError, NotADirectoryError):
        return Definitions()
    except OSError as error:
        raise StoreError(f"cannot read {printable(state.targets)}: {reason(error)}") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise StoreError(f"{printable(state.targets)} is damaged, or from a newer release: {error}") from None


def save_known(state: StateDir, known: Definitions) -> None:
    with storing(state.targets):
        write_atomically(state.targets, json.dumps(msgspec.to_builtins(known), indent=1).encode())


def rememberable(target: Target) -> Target:
    """A target without the arguments of its commands, which may hold secrets. They stay in the config file."""
    hooks = tuple(replace(hook, command=hook.command[:1]) for hook in target.trigger)
    return replace(target, command=target.command[:1], trigger=hooks)


def documents_of(state: StateDir, name: str, layout: Layout) -> TextStore:
    """A target's kept texts, for a reader. It may be one that is no longer watched."""
    target = load_known(state).targets.get(name, Target(actual=state.path))
    return open_source(Setup(name, target, layout, state, reader_key(state))).documents
