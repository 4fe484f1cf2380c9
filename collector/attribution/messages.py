"""What the daemon and the attribution helper say to each other, one JSON line for each message."""

import msgspec
from msgspec import Struct


class Process(Struct, frozen=True, array_like=True):
    """A writer as it was at its write, or an ancestor as it was at its fork. What is not known is None."""

    pid: int
    #: Tells it from other processes that have had its id.
    serial: str
    name: str | None
    program: str | None
    #: If root runs it: the paths of its program and its script, provided that only root may change those.
    root_programs: tuple[str, ...]
    uid: int | None
    login_uid: int | None
    unit: str | None
    #: Whether each of its children is a command of its own, as those of a shell's prompt or of cron are.
    is_launcher: bool
    has_exited: bool
    #: Whether it works for others than the command that started it, as cron, sshd and any daemon do.
    is_service: bool = False
    #: Whether it is a shell at which someone types.
    is_prompt: bool = False
    #: Its fork was not seen, and it is in another session than its parent, which may only have adopted it.
    may_be_detached: bool = False


class Watch(Struct, frozen=True, tag=True):
    root: bytes
    excluded: list[bytes]
    #: If only a few places of the tree are watched: for each, an expression for each segment of its path.
    only: list[list[str]] | None = None
    #: The paths of the target's trusted programs.
    trusted: list[str] = []


class Sync(Struct, frozen=True, tag=True):
    """The helper sends it back after all the writes that came before it."""

    number: int


class Write(Struct, frozen=True, tag=True):
    #: Below the root.
    path: bytes
    #: Whether it concerns all that lies below the path too, as when a folder is moved.
    covers_below: bool
    #: When the helper heard of it, by the monotonic clock.
    heard_at: int
    #: The writer, and then its ancestors. Empty if the writer is unknown.
    lineage: tuple[Process, ...]


class Watching(Struct, frozen=True, tag=True):
    """All writes from now on are reported."""


class Failed(Struct, frozen=True, tag=True):
    reason: str


def encode_line(message: Struct) -> bytes:
    return msgspec.json.encode(message) + b"\n"
