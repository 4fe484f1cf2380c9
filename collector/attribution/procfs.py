"""What /proc says of one process. Of its arguments only the kind is looked at, and nothing of them is kept."""

import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from driftline.schemas.keys import printable
from driftline.system.files import closing

_NO_LOGIN = 0xFFFFFFFF
SHELLS = ("sh", "ash", "bash", "dash", "zsh", "ksh", "fish", "csh", "tcsh")
_LAUNCHERS = re.compile(
    r"systemd|init|sshd.*|dropbear|login|crond?|atd|tmux.*|screen|containerd-shim.*|conmon|runsv|supervisord"
)
_UNIT = re.compile(rb"/([^/\n]+\.(?:service|scope))(?=/|$)", re.MULTILINE)


class Image(NamedTuple):
    """What a process is from one exec to the next."""

    name: str | None = None
    program: str | None = None
    #: The paths of its program and its script that only root may change.
    protected: tuple[str, ...] = ()
    is_launcher: bool = False


def _read(pid: int, name: str) -> bytes:
    try:
        with closing(os.open(f"/proc/{pid}/{name}", os.O_RDONLY)) as descriptor:
            return os.read(descriptor, 4096)
    except OSError:
        return b""


def image_of(pid: int) -> Image:
    try:
        program = os.readlink(f"/proc/{pid}/exe").removesuffix(" (deleted)")
    except OSError:
        return Image()
    name = os.fsdecode(_read(pid, "comm").rstrip(b"\n")) or os.path.basename(program)
    arguments = list(map(os.fsdecode, _read(pid, "cmdline").split(b"\0")[1:-1]))
    operands = [argument for argument in arguments if not argument.startswith("-")]
    is_launcher = bool(_LAUNCHERS.fullmatch(name)) or (name in SHELLS and not operands)
    return Image(printable(name), printable(program), tuple(_protected(pid, program, name, operands)), is_launcher)


def _protected(pid: int, program: str, name: str, operands: Sequence[str]) -> Iterator[str]:
    """In a chroot a program has two paths: the host's, and its own."""
    with suppress(OSError):
        if _is_roots(f"/proc/{pid}/exe"):
            yield printable(program)
            root = os.readlink(f"/proc/{pid}/root").rstrip("/")
            if root:
                yield printable(program.removeprefix(root))
            # The kernel names a process after the script that was executed, and hands that to the interpreter.
            script = next(iter(operands), "")
            is_script = script.startswith("/") and os.path.basename(script)[:15] == name != os.path.basename(program)
            if is_script and _is_roots(root + script):
                yield printable(script)


def _is_roots(path: str) -> bool:
    info = os.stat(path)
    return info.st_uid == 0 and not info.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def uids_of(pid: int) -> tuple[int, int] | None:
    """The real and the effective user."""
    match = re.search(rb"\nUid:\t(\d+)\t(\d+)", _read(pid, "status"))
    return match and (int(match[1]), int(match[2]))


def login_of(pid: int) -> int | None:
    number = int(_read(pid, "loginuid") or _NO_LOGIN)
    return None if number == _NO_LOGIN else number


def unit_of(pid: int) -> str | None:
    units = _UNIT.findall(_read(pid, "cgroup"))
    return printable(os.fsdecode(units[-1])) if units else None


def origin_of(pid: int) -> tuple[int, int] | None:
    """A process's parent, and the clock tick at which it started."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return (int(fields[1]), int(fields[19])) if fields else None


def name_of(pid: int) -> str | None:
    return printable(os.fsdecode(_read(pid, "comm").rstrip(b"\n"))) or None


def age_of(pid: int) -> float | None:
    """For how many seconds a process has run."""
    origin = origin_of(pid)
    return origin and time.clock_gettime(time.CLOCK_BOOTTIME) - origin[1] / os.sysconf("SC_CLK_TCK")
