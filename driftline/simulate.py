"""A model of a period of drift, played through the real cycle on a real tree, with a virtual clock."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from driftline.collector.layouts.registry import TRAITS
from driftline.engine.causes import Timing
from driftline.schemas.config import Target
from driftline.schemas.errors import DriftlineError
from driftline.schemas.history import Kind
from driftline.schemas.keys import printable
from driftline.schemas.plans import ActionOptions
from driftline.schemas.report import Report
from driftline.schemas.results import TargetResult
from driftline.schemas.times import DAY, SECOND
from driftline.service.requests import Apply, Define, Scan
from driftline.service.service import Service
from driftline.statedir.lock import Lock
from driftline.statedir.names import StateDir
from driftline.statedir.targets import Definitions
from driftline.store.reader import open_history
from driftline.store.report import build_report
from driftline.system.clock import now

TARGET = "simulated"
_DECLARED, _DRIFTED = "2", "5"


class Schedule(NamedTuple):
    seed: int
    days: int
    apply_days: tuple[int, ...]
    scan_every: tuple[int, ...]


class Event(Struct, frozen=True):
    day: int
    kind: Kind
    live_fix: bool


class Series(Struct, frozen=True):
    open_total: list[int]
    open_in_scope: list[int]
    area_total: int
    area_in_scope: int


class Delay(Struct, frozen=True):
    scan_every_days: int
    mean_days: float | None
    worst_days: int | None
    detected: int


class Rollback(Struct, frozen=True):
    rolled_back: int
    came_back: int
    closed_for_good: int
    never_closed: int


class Simulation(Struct, frozen=True):
    events: list[Event]
    triggered: Series
    continuous: Series
    detection_delay: list[Delay]
    rollback: Rollback


def _draws(seed: int) -> Iterator[float]:
    """The model's random numbers. It is defined in 64-bit floats, with the product rounded."""
    state = float(seed)
    while True:
        state = (state * 1103515245 + 12345) % 2**31
        yield state / 2**31


def generate(seed: int, days: int) -> list[Event]:
    draws, events = _draws(seed), []
    for day in range(1, days + 1):
        for _ in [chance for chance in (0.55, 0.18) if next(draws) < chance]:
            draw = next(draws)
            kind: Kind = "manual_change" if draw < 0.45 else "out_of_record" if draw < 0.72 else "provider_default"
            events.append(Event(day, kind, live_fix=kind == "manual_change" and next(draws) < 0.35))
    return events


class _World:
    """A tree in which each event has an item of its own."""

    def __init__(self, folder: Path, events: list[Event], start: int) -> None:
        self.time = start
        self.changed_at: dict[tuple[str, ...], int] = {}
        self._actual = folder / "actual"
        attributes = {"manual_change": "count", "out_of_record": "debug_port", "provider_default": "placement"}
        self.items: dict[tuple[str, ...], Event] = {
            ("machine", f"web{n:02d}", attributes[event.kind]): event for n, event in enumerate(events, 1)
        }
        machines = [name for _, name, _ in self.items] or ["web01"]
        for name in machines:
            self.write(("machine", name, "count"), _DECLARED)
        record, defaults = folder / "record.infra", folder / "defaults.txt"
        record.write_text("".join(f'resource machine "{name}" {{ count = {_DECLARED} }}\n' for name in machines))
        defaults.write_text("machine.*.placement\n")
        self.target = Target(actual=str(self._actual), record=str(record), defaults=str(defaults))

    def write(self, item: tuple[str, ...], value: str) -> None:
        self._actual.joinpath(*item[:-1]).mkdir(parents=True, exist_ok=True)
        self._actual.joinpath(*item).write_text(f"{value}\n")
        self.changed_at[item] = self.time


class _Run(NamedTuple):
    events: list[Event]
    days: int
    apply_days: Collection[int] = ()
    scan_every: int = 1
    #: A live fix that is reverted is made again the next day.
    fixes_return: bool = False

    def play(self, keep: StateDir | None = None) -> Report:
        """The period ends today, so that a run that is kept looks like the last month."""
        start = (now() // DAY - self.days) * DAY
        with tempfile.TemporaryDirectory(prefix="driftline-simulate-") as folder:
            state = keep or StateDir(os.path.join(folder, "state"))
            with closing(Lock(state)) as lock:
                if os.path.exists(state.database) or not lock.acquire("command"):
                    raise DriftlineError(f"{printable(state.path)} already holds a history: name a new --state-dir")
                world = _World(Path(state.simulated_estate), self.events, start)
                timing = Timing(lambda: world.time, lambda key: world.changed_at.get(key.resource + key.attribute))
                with closing(Service(state, timing=timing)) as service:
                    self._live(world, service, start)
            with open_history(state.history, TRAITS) as history:
                return build_report(history, [TARGET], start + DAY, start + self.days * DAY + SECOND)

    def _live(self, world: _World, service: Service, start: int) -> None:
        service.handle(Define(Definitions({TARGET: world.target})))

        def scan() -> TargetResult:
            return service.handle(Scan((TARGET,), "simulate")).targets[0]

        scan()
        returning: list[tuple[str, ...]] = []
        for day in range(1, self.days + 1):
            world.time = start + day * DAY
            for item in returning + [item for item, event in world.items.items() if event.day == day]:
                world.write(item, _DRIFTED)
            found = scan().findings if day % self.scan_every == 0 else ()
            reverted = [tuple(f.key.split(".")) for f in found if f.in_scope and day in self.apply_days]
            if reverted:
                service.handle(Apply((TARGET,), ActionOptions(force=True, actor="simulate")))
            returning = [item for item in reverted if self.fixes_return and world.items[item].live_fix]


def _series(report: Report) -> Series:
    totals, in_scope = [day.open_total for day in report.daily], [day.open_in_scope for day in report.daily]
    return Series(totals, in_scope, report.item_days.total, report.item_days.in_scope)


def _delay(every: int, report: Report) -> Delay:
    spread = report.detection_delay_in_scope
    if spread.mean_seconds is None or spread.worst_seconds is None:
        return Delay(every, None, None, 0)
    return Delay(every, round(spread.mean_seconds / 86400, 1), round(spread.worst_seconds / 86400), spread.count)


def run_model(schedule: Schedule, keep: StateDir | None) -> Simulation:
    events = generate(schedule.seed, schedule.days)
    run = _Run(events, schedule.days)
    triggered = run._replace(apply_days=schedule.apply_days).play(keep)
    rollback = run._replace(apply_days=schedule.apply_days, fixes_return=True).play()
    reverts = rollback.reverts
    return Simulation(
        events,
        _series(triggered),
        _series(run._replace(apply_days=range(1, schedule.days + 1)).play()),
        [_delay(every, run._replace(scan_every=every).play()) for every in schedule.scan_every],
        Rollback(
            reverts.reverted,
            reverts.came_back,
            reverts.reverted - reverts.came_back,
            rollback.episodes.open_out_of_scope,
        ),
    )
