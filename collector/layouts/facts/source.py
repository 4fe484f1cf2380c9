"""Observe one fact of the host against its baseline: on a timer, and at once when its files change."""

import glob
import os
import time
from functools import partial

from driftline.collector.attribution.lineage import Lineage
from driftline.collector.attribution.messages import Watch, Write
from driftline.collector.attribution.witness import Witness
from driftline.collector.layouts.facts.base import Fact
from driftline.collector.layouts.facts.firewall import Firewall
from driftline.collector.layouts.facts.packages import Packages
from driftline.collector.layouts.facts.ports import Ports
from driftline.collector.layouts.facts.sysctl import Sysctls
from driftline.collector.layouts.facts.units import Units
from driftline.collector.records.baseline import BaselineRecord
from driftline.collector.setup import Setup
from driftline.collector.signatures import signature_at
from driftline.collector.source import Prior, Request, Source
from driftline.collector.watcher import ChangeNotice, Notify, Poller, Watcher
from driftline.schemas.errors import DriftlineError, Refusal, Unreadable
from driftline.schemas.keys import Key
from driftline.schemas.observation import Observation, Reading, Sides
from driftline.schemas.times import seconds

_FACTS: dict[str, type[Fact]] = {
    "packages": Packages,
    "units": Units,
    "sysctl": Sysctls,
    "ports": Ports,
    "firewall": Firewall,
}


class FactsSource(Source):
    def __init__(self, setup: Setup) -> None:
        if setup.target.facts is None:
            raise DriftlineError(f"the facts layout needs `facts` in the config: one of {', '.join(_FACTS)}")
        super().__init__(setup, BaselineRecord(setup))
        self._fact = _FACTS[setup.target.facts](setup)
        self._every = seconds(setup.target.every)
        self._due_at = 0.0
        self._signs: dict[str, int | None] = {}

    def _observe(self, request: Request, prior: Prior) -> Observation:
        if request.handed_in:
            raise Refusal("it reads a fact of this host, not a document")
        record, error = self.record.read(request.paths, None)
        if not request.everything:
            return Observation(prior.now, record=record, error=error)
        known = Sides(record.resources if record.scopes else prior.sides.record, prior.sides.actual)
        actual = self._read(known)
        return Observation(prior.now, Reading() if error and not known.record else actual, record, error=error)

    def _capture(self, request: Request) -> tuple[Reading, Request]:
        return self._read(Sides({}, {})), request

    def _read(self, known: Sides) -> Reading:
        self._due_at, self._signs = time.monotonic() + self._every, self._current_signs()
        try:
            return self._fact.read(known)
        except Unreadable as error:
            return Reading(scopes=[()], blind={(): str(error)})

    def _current_signs(self) -> dict[str, int | None]:
        return {path: signature_at(path) for pattern in self._fact.signs for path in glob.glob(pattern)}

    def watchers(self, notify: Notify) -> list[Watcher]:
        timer = Poller(lambda: time.monotonic() >= self._due_at, ChangeNotice(trigger="command"), notify)
        return [timer, Poller(lambda: self._current_signs() != self._signs, ChangeNotice(), notify)]

    def witnessed(self) -> Watch | None:
        return Watch(os.fsencode(os.path.realpath(self._fact.folder)), []) if self._fact.folder else None

    def writes_behind(self, key: Key, witness: Witness) -> list[Write]:
        return witness.writes_where(partial(self._fact.is_written_at, key))

    def maker_of(self, key: Key) -> Lineage | None:
        return self._fact.maker_of(key)
