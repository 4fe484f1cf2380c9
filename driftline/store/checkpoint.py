"""Make a checkpoint safe against a kill or a power cut.

DuckDB writes its metadata blocks over themselves, and one that is written by half makes the whole file unreadable.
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
_HEADERS = 3 * 4096


class _Saved(msgspec.Struct):
    headers: bytes
    #: By their offsets.
    blocks: dict[int, bytes]


def checkpoint(state: StateDir, connection: Connection, descriptor: int) -> None:
    """Move the log into the file, which `descriptor` reads."""
    ((size,),) = connection.execute(
        "SELECT block_size FROM pragma_database_size() WHERE database_name = current_database()"
    ).fetchall()
    numbers = connection.execute("SELECT block_id FROM pragma_metadata_info()").fetchall()
    offsets = [_HEADERS + number * size for (number,) in numbers]
    saved = _Saved(os.pread(descriptor, _HEADERS, 0), {at: os.pread(descriptor, size, at) for at in offsets})
    write_atomically(state.before_checkpoint, msgspec.msgpack.encode(saved))
    connection.execute("CHECKPOINT")
    os.unlink(state.before_checkpoint)


def undo_broken_checkpoint(state: StateDir) -> None:
    """Call this before the file is opened. The log still holds all that the checkpoint was to write."""
    with suppress(FileNotFoundError):
        saved = msgspec.msgpack.decode(Path(state.before_checkpoint).read_bytes(), type=_Saved)
        with open(state.database, "r+b") as file:
            if file.read(_HEADERS) == saved.headers:
                for offset, block in saved.blocks.items():
                    file.seek(offset)
                    file.write(block)
                file.flush()
                os.fsync(file.fileno())
        os.unlink(state.before_checkpoint)
