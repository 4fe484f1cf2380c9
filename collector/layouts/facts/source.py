"""Observe one fact of the host against its baseline: on a timer, and at once when its files change."""

import glob
import os
import time

from driftline.collector.attribution.messages import Watch
from driftline.collector.attribution.procfs import age_of
from driftline.collector.layouts.facts.options import FactsOptions
from driftline.collector.layouts.facts.registry import fact_of
from driftline.collector.records.baseline import BaselineRecord
from driftline.collector.setup import Setup
from driftline.collector.signatures import signature_at
from driftline.collector.source import Prior, Request, Source
from driftline.collector.watcher import ChangeNotice, Notify, Poller, Watcher
from driftline.collector.writers import WriterHint
from driftline.schemas.errors import Refusal, Unreadable
from driftline.schemas.keys import Key
from driftline.schemas.observation import Observation, Reading, Sides, SourceInfo
from driftline.schemas.times import SECOND, seconds

#: For this many seconds after a boot, a difference is not reported yet, and the fact is read every few seconds.
_BOOT_GRACE, _EVERY_WHILE_STARTING = 120.0, 2.0
_STARTING = (
    "the host is starting, so this is the result from before the boot; what still differs after 2 minutes is drift"
)


class FactsSource(Source):
    def __init__(self, setup: Setup) -> None:
        self._fact = fact_of(setup.target)(setup)
        super().__init__(setup, BaselineRecord(setup))
        self._every = seconds(setup.target.every)
        self._due_at = 0.0
        self._signatures: dict[str, int | None] = {}

    @property
    def location(self) -> str | None:
        return FactsOptions.of(self.setup.target).facts

    def polled_paths(self) -> list[str]:
        """A file that does not exist yet is polled under its pattern's name, or else noticed by its folder."""
        return [*super().polled_paths(), *sorted({*self._fact.watched_files, *self._signatures})]

    def seconds_until_due(self) -> float:
        return self._due_at - time.monotonic()

    def _observe(self, request: Request, prior: Prior) -> Observation:
        if request.handed_in:
            raise Refusal("it reads a fact of this host, not a document")
        record, error = self.record.read(request.paths, None)
        if not request.everything:
            return Observation(prior.now, record=record, info=prior.info, error=error)
        known = Sides(record.resources if record.scopes else prior.sides.record, prior.sides.actual)
        actual, note = self._read(known), None
        if self.record.older_than is not None:
            actual, note = self._fact.as_older_baselines_saw_it(actual, known.record)
        if error and not known.record:
            return Observation(prior.now, error=error)
        if actual.resources != known.actual and self._is_starting(prior):
            self._due_at = time.monotonic() + min(self._every, _EVERY_WHILE_STARTING)
            return Observation(prior.now, record=record, info=prior.info._replace(notes=_STARTING), error=error)
        return Observation(prior.now, actual, record, info=SourceInfo(heard_at=prior.now, notes=note), error=error)

    def _is_starting(self, prior: Prior) -> bool:
        """Whether the host has just booted, and no reading since has been taken as final: services start slowly."""
        age = age_of(1)
        if not self.setup.watches or age is None or age > _BOOT_GRACE or prior.info.heard_at is None:
            return False
        return prior.info.heard_at < prior.now - age * SECOND

    def _capture(self, request: Request) -> tuple[Reading, Request]:
        return self._read(Sides({}, {})), request

    def _read(self, known: Sides) -> Reading:
        self._due_at, self._signatures = time.monotonic() + self._every, self._current_signatures()
        try:
            return self._fact.read(known)
        except Unreadable as error:
            return Reading(scopes=[()], blind={(): str(error)})

    def _current_signatures(self) -> dict[str, int | None]:
        return {path: signature_at(path) for pattern in self._fact.watched_files for path in glob.glob(pattern)}

    def watchers(self, notify: Notify) -> list[Watcher]:
        timer = Poller(lambda: time.monotonic() >= self._due_at, ChangeNotice(trigger="command"), notify)
        return [timer, Poller(lambda: self._current_signatures() != self._signatures, ChangeNotice(), notify)]

    def attributed_tree(self) -> Watch | None:
        if not self._fact.folder:
            return None
        return Watch(os.fsencode(os.path.realpath(self._fact.folder)), [], trusted=list(self.setup.target.trust))

    def writer_of(self, key: Key) -> WriterHint | None:
        return self._fact.writer_of(key)
