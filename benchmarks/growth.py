"""How the CPU time of a command grows with ten times the input, under a cap on memory."""

import os
import resource
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.growth_cases import CASES, Input
from benchmarks.harness import DRIFTLINE, Figure, emptied, shown

_MOST_SECONDS, _MOST_BYTES = 60, 1500 << 20


def _capped() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (_MOST_SECONDS, _MOST_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))


def _cost(folder: Path, given: Input) -> tuple[float, int]:
    """The CPU seconds and the megabytes of one run. It is endless if that was stopped, or could not do its work."""
    emptied(folder)
    for name, text in given.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with open(folder / "output", "w") as output:
        command = [*DRIFTLINE, *given.command, "--state-dir=state"]
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, preexec_fn=_capped)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    is_done = process.returncode in ((0,) if given.command[0] in ("apply", "adopt", "ack") else (0, 1))
    return usage.ru_utime + usage.ru_stime if is_done else float("inf"), usage.ru_maxrss >> 10


def growth(home: Path) -> Iterator[Figure]:
    """GROWTH picks the cases whose names hold it, and SCALE multiplies their sizes."""
    for name, case in CASES.items():
        if os.environ.get("GROWTH", "") in name:
            size = case.size * int(os.environ.get("SCALE", 1))
            (small, _), (large, megabytes) = (_cost(home / "growth", case.build(n)) for n in (size, 10 * size))
            measured = f"{shown(large)} of CPU; {megabytes} MB"
            yield Figure(f"{name}, {10 * size:,}", measured, f"{size:,}: {shown(small)}", large / small)
