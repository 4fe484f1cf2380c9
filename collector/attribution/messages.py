"""What the daemon and the attribution helper say to each other, one JSON line for each message."""

import msgspec
from msgspec import Struct


class Process(Struct, frozen=True, array_like=True):
    """A writer as it was at its write, or an ancestor as it was at its fork. What is not known is None."""

    pid: int
    #: Distinguishes it from other processes that have had the same pid.
    serial: str
    name: str | None
    program: str | None
    #: If root runs it: the paths of its program and its script, provided that only root may change those.
    root_programs: tuple[str, ...]
    uid: int | None
    login_uid: int | None
    unit: str | None
    #: Whether each of its children is a separate command, as with an interactive shell or cron.
    is_launcher: bool
    has_exited: bool
    #: Whether it is independent of the command that started it, as cron, sshd and any daemon are.
    is_service: bool = False
    #: Whether it is a shell at which someone types.
    is_prompt: bool = False
    #: Its fork was not seen, and it is in another session than its parent, which may only have adopted it.
    may_be_detached: bool = False


class Watch(Struct, frozen=True, tag=True):
    """The daemon's request to report the writes to one tree."""

    root: bytes
    excluded: list[bytes]
    #: If only a few paths are watched: for each, one regular expression for each of its segments.
    only: list[list[str]] | None = None
    #: The paths of the target's trusted programs.
    trusted: list[str] = []


class Sync(Struct, frozen=True, tag=True):
    """A marker from the daemon, which the helper sends back after all the writes that came before it."""

    number: int


class Write(Struct, frozen=True, tag=True):
    """The helper's report of one write."""

    #: Relative to the tree's root.
    path: bytes
    #: Whether it concerns all that lies below the path too, as when a folder is moved.
    covers_below: bool
    #: When the helper got the notification, by the monotonic clock.
    heard_at: int
    #: The writer, and then its ancestors. Empty if the writer is unknown.
    lineage: tuple[Process, ...]


class Watching(Struct, frozen=True, tag=True):
    """The helper's answer to `Watch`: all writes from now on are reported."""


class Failed(Struct, frozen=True, tag=True):
    """The helper's notice that it cannot report the tree's writes."""

    reason: str


def encode_line(message: Struct) -> bytes:
    return msgspec.json.encode(message) + b"\n"
