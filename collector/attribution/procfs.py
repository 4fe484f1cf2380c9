"""What /proc says of one process."""

import os
import re
import time
from typing import NamedTuple

from driftline.schemas.keys import printable
from driftline.system.files import closing

_NO_LOGIN = 0xFFFFFFFF
_UNIT = re.compile(rb"/([^/\n]+\.(?:service|scope))(?=/|$)", re.MULTILINE)


class Origin(NamedTuple):
    """A process's parent, start time and session."""

    parent: int
    #: In clock ticks since the boot.
    started_at: int
    session: int


def _read(pid: int, name: str) -> bytes:
    try:
        with closing(os.open(f"/proc/{pid}/{name}", os.O_RDONLY)) as descriptor:
            return os.read(descriptor, 4096)
    except OSError:
        return b""


def link_of(pid: int, name: str) -> str | None:
    """Where one of a process's links leads, such as `exe`, `cwd` or `fd/0`."""
    try:
        return os.readlink(f"/proc/{pid}/{name}").removesuffix(" (deleted)")
    except OSError:
        return None


def arguments_of(pid: int) -> list[str]:
    """The arguments in the first 4 KB. A program that has set its own title may have a single, unended one."""
    *whole, rest = _read(pid, "cmdline").split(b"\0")
    if rest:
        whole.append(rest)
    return list(map(os.fsdecode, whole))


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


def _stat_fields(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the name."""
    return _read(pid, "stat").rpartition(b")")[2].split()


def origin_of(pid: int) -> Origin | None:
    fields = _stat_fields(pid)
    return Origin(parent=int(fields[1]), started_at=int(fields[19]), session=int(fields[3])) if fields else None


def is_running(pid: int) -> bool:
    """Whether any thread of a process still runs. The first one may have ended before the others."""
    fields = _stat_fields(pid)
    if not fields:
        return False
    state, threads = fields[0], int(fields[17])
    return state not in (b"Z", b"X") or threads > 1


def raw_name_of(pid: int) -> str:
    return os.fsdecode(_read(pid, "comm").rstrip(b"\n"))


def name_of(pid: int) -> str | None:
    return printable(raw_name_of(pid)) or None


def ticks_since_boot() -> int:
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))


def age_of(pid: int) -> float | None:
    """For how many seconds a process has run."""
    origin = origin_of(pid)
    return origin and time.clock_gettime(time.CLOCK_BOOTTIME) - origin.started_at / os.sysconf("SC_CLK_TCK")
