"""A fleet of many hosts. One host's history is made and exported by the real cycle, and the others are its copies."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from benchmarks.harness import DRIFTLINE, Daemon, Figure, ask, daemon, emptied, medians, output, ratio, shown, timed
from driftline.engine.causes import Timing
from driftline.exporter.fleet.destination import open_destination
from driftline.exporter.fleet.statuses import StatusReader, write_status
from driftline.schemas.config import Target
from driftline.schemas.fleet import ExportedTarget, HostStatus
from driftline.schemas.times import DAY, HOUR
from driftline.service.requests import Baseline, Define, Scan
from driftline.service.service import Service
from driftline.statedir.lock import Lock
from driftline.statedir.names import StateDir
from driftline.statedir.targets import Definitions
from driftline.system.clock import now

_FILES, _OPEN = 200, 5


def _one_host(folder: Path, days: int) -> Path:
    """An hourly snapshot; four times a day a field drifts, and comes back an hour later. Five stay open."""
    (etc := emptied(folder) / "etc").mkdir(parents=True)

    def write(number: int, value: str) -> None:
        (etc / f"app{number}.ini").write_text(
            "[main]\n" + "".join(f"key{n} = 1\n" for n in range(9)) + f"size = {value}\n"
        )

    for number in range(_FILES):
        write(number, "small")
    clock, state = [now() - days * DAY], StateDir(str(folder / "state"))
    targets = ("etc",)
    with (
        closing(Lock(state)),
        closing(Service(state, timing=Timing(lambda: clock[0], lambda key: clock[0]))) as service,
    ):
        service.handle(Define(Definitions({"etc": Target(actual=str(etc))})))
        service.handle(Baseline(targets, "bench"))
        for number in range(_OPEN):
            write(number, "large")
        for hour in range(24 * days):
            clock[0] += HOUR
            if hour % 6 < 2:
                write(_OPEN + hour // 6, "large" if hour % 6 == 0 else "small")
            service.handle(Scan(targets, "bench"))
    output([*DRIFTLINE, "export", folder / "lake", "--host=one", f"--state-dir={state.path}"])
    return folder / "lake"


def copied(lake: Path, folder: Path, hosts: int) -> Path:
    """Each copy has one finding of its own in each target that has any, and shares the others."""
    emptied(folder)
    status = StatusReader(open_destination(str(lake))).read(now()).files["one"][0].status
    assert isinstance(status, HostStatus)

    def with_own_finding(target: ExportedTarget, name: str) -> ExportedTarget:
        own = [replace(first, actual=name) for first in target.result.findings[:1]]
        return replace(target, result=replace(target.result, findings=(*own, *target.result.findings[1:])))

    for name in (f"host{number:04}" for number in range(hosts)):
        for table in ("journal", "activity", "fields", "snapshots", "changes", "episodes"):
            shutil.copytree(lake / table / "host=one", folder / table / f"host={name}", copy_function=os.link)
        targets = tuple(with_own_finding(target, name) for target in status.targets)
        own = replace(status, host=name, written_at=now(), targets=targets)
        write_status(open_destination(str(folder)), "copy", own)
    return folder


def request(running: Daemon, path: str) -> Callable[[], float]:
    def once() -> float:
        time.sleep(1.1)  # The server keeps what it has worked out for a second.
        began = time.perf_counter()
        status, text = running.get(path)
        if status != 200:
            raise SystemExit(f"{path} answered {status}: {text}")
        return time.perf_counter() - began

    return once


def fleet(home: Path) -> Iterator[Figure]:
    month, day = _one_host(home / "month", 30), _one_host(home / "day", 1)
    lakes = {
        "large": copied(month, home / "fleet-large", 1000),
        "small": copied(month, home / "fleet-small", 100),
        "young": copied(day, home / "fleet-young", 1000),
    }
    found = ask("status", "--exports", lakes["large"])
    if sum(len(target["findings"]) for target in found["targets"]) != 1000 * _OPEN:
        raise SystemExit("the fleet's findings are not those of its hosts")
    times = medians({name: timed([*DRIFTLINE, "status", "--exports", lake], [1]) for name, lake in lakes.items()}, 7)
    measure = "`status --exports`, 1,000 hosts with a month"
    yield ratio(measure, times["large"], "100 hosts", times["small"])
    yield ratio(measure, times["large"], "1,000 hosts with a day", times["young"])
    commands = {
        name: timed([*DRIFTLINE, name, "--exports", lakes["large"]]) for name in ("outliers", "activity", "report")
    }
    for name, took in medians(commands, 1).items():
        yield Figure(f"`{name} --exports`, 1,000 hosts with a month", shown(took))
    with daemon(home / "fleet-page", str(lakes["large"]), command="fleet") as running:
        while running.get("/api/v1/outliers")[0] != 200:
            time.sleep(0.5)
        pages = {
            "the first page": "/",
            "a host's page": "/?host=host0007",
            "the activity page": "/activity",
            "a scrape": "/metrics",
        }
        for name, took in medians({name: request(running, path) for name, path in pages.items()}, 5).items():
            yield Figure(f"`fleet`, 1,000 hosts, {name}", shown(took))
        yield Figure("`fleet`, 1,000 hosts, memory", f"{running.megabytes():.0f} MB")
