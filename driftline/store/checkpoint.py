"""Make a checkpoint safe against a kill or a power cut.

DuckDB overwrites its metadata blocks in place, and one half-written block makes the whole file unreadable.
So they are saved first, and put back if the checkpoint never got as far as the file's header.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from driftline.statedir.names import StateDir
from driftline.store.schema import Connection
from driftline.system.files import write_atomically

#: The headers say which checkpoint is current. The blocks follow them.
_HEADER_BYTES = 3 * 4096


class _Saved(msgspec.Struct):
    headers: bytes
    #: The metadata blocks, by their offsets in the file.
    blocks: dict[int, bytes]


def checkpoint(state: StateDir, connection: Connection, descriptor: int) -> None:
    """Merge the write-ahead log into the database file. `descriptor` is open on that file."""
    ((size,),) = connection.execute(
        "SELECT block_size FROM pragma_database_size() WHERE database_name = current_database()"
    ).fetchall()
    numbers = connection.execute("SELECT block_id FROM pragma_metadata_info()").fetchall()
    offsets = [_HEADER_BYTES + number * size for (number,) in numbers]
    saved = _Saved(os.pread(descriptor, _HEADER_BYTES, 0), {at: os.pread(descriptor, size, at) for at in offsets})
    write_atomically(state.before_checkpoint, msgspec.msgpack.encode(saved))
    connection.execute("CHECKPOINT")
    os.unlink(state.before_checkpoint)


def undo_broken_checkpoint(state: StateDir) -> None:
    """Undo an interrupted checkpoint, before the file is opened. The write-ahead log still holds all its changes."""
    with suppress(FileNotFoundError):
        saved = msgspec.msgpack.decode(Path(state.before_checkpoint).read_bytes(), type=_Saved)
        with open(state.database, "r+b") as file:
            if file.read(_HEADER_BYTES) == saved.headers:
                for offset, block in saved.blocks.items():
                    file.seek(offset)
                    file.write(block)
                file.flush()
                os.fsync(file.fileno())
        os.unlink(state.before_checkpoint)
