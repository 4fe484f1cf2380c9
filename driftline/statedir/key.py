"""The secret key with which all secrets are digested."""

import os

from driftline.schemas.errors import StoreError, reason
from driftline.statedir.names import StateDir
from driftline.system.files import write_atomically

KEY_BYTES = 32


def load_key(path: str, create: bool) -> bytes:
    try:
        if create and not os.path.exists(path):
            write_atomically(path, os.urandom(KEY_BYTES))
        with open(path, "rb") as file:
            key = file.read()
    except OSError as error:
        raise StoreError(
            f"{path}: {reason(error)}. Stored digests mean nothing without this key: restore it from a backup"
        ) from None
    if len(key) != KEY_BYTES:
        raise StoreError(f"{path} is damaged: restore it from a backup")
    return key


def writer_key(state: StateDir) -> bytes:
    """The key for a process that writes the history. It is created only together with a new history."""
    return load_key(state.key, create=not os.path.exists(state.database))


def reader_key(state: StateDir) -> bytes:
    """The stored key, so that digests match the baseline's. Without a state directory, a key for this run alone."""
    return load_key(state.key, create=False) if os.path.exists(state.targets) else os.urandom(KEY_BYTES)
