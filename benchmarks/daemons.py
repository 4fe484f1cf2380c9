"""What a running daemon costs: for each kind of write, beside a growing log, and with many targets."""

import os
import random
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import DRIFTLINE, Daemon, Figure, ask, daemon, emptied, output, shown

_WRITES, _TARGETS = 100, 200


def _baselined(folder: Path, files: dict[str, str]) -> Path:
    """Returns the state directory of a tree of these files."""
    (tree := emptied(folder) / "tree").mkdir(parents=True)
    for name, text in files.items():
        (tree / name).write_text(text)
    ask("baseline", tree, f"--state-dir={folder}/state")
    return folder / "state"


def _median_delay(running: Daemon, write: Callable[[int], object]) -> float:
    rng, delays = random.Random(5), []
    for number in range(_WRITES):
        time.sleep(rng.uniform(0.02, 0.06))
        drifted, began = running.total("drift_items"), time.perf_counter()
        write(number)
        while running.total("drift_items") == drifted:
            time.sleep(0.001)
        delays.append(time.perf_counter() - began)
    return statistics.median(delays)


def writes(home: Path) -> Iterator[Figure]:
    state = _baselined(home / "writes", {f"f{n}.ini": "[s]\na = 1\n" for n in range(1000)})
    tree = state.with_name("tree")

    def rename(number: int) -> None:
        (tree / "f.tmp").write_text("[s]\na = 2\n")
        os.replace(tree / "f.tmp", tree / f"f{_WRITES + number}.ini")

    with daemon(state) as running:
        attribution = "on" if running.total("attribution_up") else "off"
        delays = {
            "an edit": _median_delay(running, lambda n: (tree / f"f{n}.ini").write_text("[s]\na = 2\n")),
            "a save by rename": _median_delay(running, rename),
            "a new file": _median_delay(running, lambda n: (tree / f"new{n}.ini").write_text("[s]\na = 2\n")),
        }
    for kind, delay in delays.items():
        yield Figure(f"Write to `/metrics`, 1,000 files, attribution {attribution}, {kind}", shown(delay))


def log(home: Path) -> Iterator[Figure]:
    """It runs for MINUTES after a first one. Over a few, the database's blocks of 256 KiB outweigh its growth."""
    rng, minutes = random.Random(6), int(os.environ.get("MINUTES", 15))

    def line() -> str:
        item, took, client = (rng.randrange(most) for most in (10**6, 999, 10**9))
        return f"{time.time():.3f} GET /item/{item} 200 in {took} ms for {client}\n"

    def grow(seconds: float) -> None:
        for _ in range(int(seconds * 10)):
            with (state.with_name("tree") / "app.log").open("a") as file:
                file.write(line())
            time.sleep(0.1)

    def size() -> int:
        running.sql("SELECT 1")  # This publishes the copy.
        return sum(path.stat().st_size for path in state.rglob("*") if path.is_file())

    state = _baselined(home / "log", {"app.log": "".join(line() for _ in range(17_000))})
    with daemon(state) as running:
        first = size()
        grow(60)
        second = size()
        share = running.share_of_a_core(60 * minutes, grow)
        hourly = (size() - second) * 60 / minutes / 1e6
        if "`ignore`" not in "".join(ask("status", f"--state-dir={state}")["targets"][0]["warnings"]):
            raise SystemExit("there is no hint to ignore the log")
    measure = "A 1 MB log that grows by 10 lines a second"
    yield Figure(
        f"{measure}, disk", f"{hourly:.1f} MB an hour, after {(second - first) / 1e6:.1f} MB in the first minute"
    )
    yield Figure(f"{measure}, CPU", f"{share:.1f}% of a core")


def idle_targets(home: Path) -> Iterator[Figure]:
    folder = emptied(home / "idle")
    for number in range(_TARGETS):
        (folder / f"t{number}").mkdir(parents=True)
        (folder / f"t{number}/a.ini").write_text("[s]\na = 1\n")
    config = folder / "driftline.toml"
    config.write_text("".join(f'[target.t{n}]\nactual = "t{n}"\n' for n in range(_TARGETS)))
    output([*DRIFTLINE, "baseline", f"--config={config}", f"--state-dir={folder}/state"])
    with daemon(folder / "state", f"--config={config}") as running:
        time.sleep(10)
        share, threads = running.share_of_a_core(60), len(os.listdir(f"/proc/{running.process.pid}/task"))
        measured = f"{share:.1f}% of a core; {threads:,} threads; {running.megabytes():.0f} MB"
        yield Figure(f"Idle, {_TARGETS} targets", measured)
