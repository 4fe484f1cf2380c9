"""A daemon under steady churn holds on to nothing."""

import os
import re
import shutil
import sys
from itertools import combinations, count, islice
from pathlib import Path
from statistics import median
from subprocess import PIPE
from typing import NamedTuple

import pytest

from tests.faults import heap_probe
from tests.support.faults import TARGET, assert_sound, estate, size, usage
from tests.support.files import write
from tests.support.network import http

WARM_UP_ROUNDS = 3
MEASURED_ROUNDS = 8
EDITS_PER_ROUND = size(40, 1500)
#: Less than one short string.
ALLOWED_BYTES_PER_SNAPSHOT = 40


class Reading(NamedTuple):
    heap: int
    snapshots: int
    resident: int
    threads: int
    descriptors: int


def count_snapshots(daemon):
    """Parses one metric only, because it is asked after every edit."""
    return sum(map(float, re.findall(r"(?m)^driftline_scans_total.* (.+)$", daemon.scrape())))


def take_reading(daemon):
    print(file=daemon.process.stdin, flush=True)
    return Reading(
        heap=int(daemon.process.stdout.readline()),
        snapshots=int(count_snapshots(daemon)),
        resident=usage(daemon, "VmRSS") * 1024,
        threads=usage(daemon, "Threads"),
        descriptors=len(os.listdir(f"/proc/{daemon.process.pid}/fd")),
    )


def churn_and_restore(daemon, files, numbers):
    """Edit files, and make some under new names. Then undo it all, so that every round ends in the same state."""
    for number in islice(numbers, EDITS_PER_ROUND):
        before = count_snapshots(daemon)
        files[number % len(files)].write_text(str(number))
        if number % 4 == 0:
            write({f"actual/vm/r0/new{number}/x": "1"})
        daemon.wait(lambda before=before: count_snapshots(daemon) > before)
    assert http(f"{daemon.url}/")[0] == 200
    for folder in Path("actual/vm/r0").glob("new*"):
        shutil.rmtree(folder)
    write(dict.fromkeys(files, "0"))
    daemon.expect(set())


def heap_growth_per_snapshot(readings):
    """The median over all pairs of readings, which one odd reading does not move."""
    return median(
        (later.heap - earlier.heap) / (later.snapshots - earlier.snapshots)
        for earlier, later in combinations(readings, 2)
    )


def medians(readings):
    return Reading(*map(median, zip(*readings, strict=True)))


@pytest.mark.slow
def test_memory_threads_and_descriptors_level_off(watch):
    files, numbers, readings = estate(*size((10, 2), (100, 10))), count(1), []
    write({"driftline.toml": f'publish_every = "2s"\n{TARGET}rescan_every = "1s"\nreturn_window = "1s"'})
    daemon = watch(driftline=[sys.executable, heap_probe.__file__], stdin=PIPE, stdout=PIPE, text=True)
    for _ in range(WARM_UP_ROUNDS + MEASURED_ROUNDS):
        churn_and_restore(daemon, files, numbers)
        readings.append(take_reading(daemon))
    assert_sound()

    measured = readings[WARM_UP_ROUNDS:]
    growth = heap_growth_per_snapshot(measured)
    print(*readings, f"The heap grew by {growth:.0f} bytes for each snapshot.", sep="\n")
    assert growth < ALLOWED_BYTES_PER_SNAPSHOT
    earlier, later = medians(measured[: MEASURED_ROUNDS // 2]), medians(measured[MEASURED_ROUNDS // 2 :])
    assert later.resident <= earlier.resident * 1.05  # This includes what DuckDB holds, which the heap does not.
    assert later.threads <= earlier.threads + 1
    assert later.descriptors <= earlier.descriptors + 2
