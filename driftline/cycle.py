"""The one cycle that `check`, `scan`, `watch`, `ingest` and `simulate` all run: observe, compare, commit, show."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from driftline.collector.marks import append_marks
from driftline.collector.source import Request, Setup, SourceInfo
from driftline.collector.sources import open_source
from driftline.collector.unmatched import unmatched_patterns
from driftline.differ.compare.classifier import Classifier
from driftline.differ.events import events_of
from driftline.differ.ledger import ChangeTimes, CompareOptions, Ledger
from driftline.schemas.board import LiveStatus
from driftline.schemas.counters import Counters
from driftline.schemas.history import AuditEvent, Commit, Episode, ResumeState, Snapshot, Trigger
from driftline.schemas.keys import Key, KeyPath, prefixes
from driftline.schemas.observation import Observation, Reading, Verdict, Verdicts
from driftline.schemas.results import TargetResult
from driftline.schemas.times import Clock, micros
from driftline.system import clock as system_clock

if TYPE_CHECKING:
    from driftline.store.writer import Store

_NOTHING_COMPARED = "nothing was compared: both the record and the actual state are empty"


class Timing(NamedTuple):
    clock: Clock = system_clock.now
    #: None reads them from the source.
    change_times: ChangeTimes | None = None


class CycleCause(NamedTuple):
    """Why a cycle runs."""

    trigger: Trigger = "scan"
    #: A deploy has just finished, so the whole record counts as applied.
    applied: bool = False
    #: When the sweep began that this cycle completes.
    swept_from: int | None = None
    #: Paths that no event announced.
    unannounced: Collection[KeyPath] = ()
    events: Sequence[AuditEvent] = ()
    #: Store a snapshot even if nothing changed.
    always: bool = True
    #: The keys that the daemon has just written.
    corrected: Collection[Key] = ()


class Tracker:
    """One target. If a cycle raises, its memory may be ahead of the store: drop it and make another."""

    def __init__(
        self, setup: Setup, store: "Store | None", live: LiveStatus, timing: Timing, resumed: ResumeState
    ) -> None:
        """`memory` is where a tracker without a store starts from."""
        self.setup = setup
        self.live = live
        self.clock = timing.clock
        self._store = store
        self._window = micros(setup.target.return_window)
        self.source = open_source(setup)
        self._change_times = timing.change_times or self.source.change_time
        counters = Counters()
        if store is not None:
            resumed, counters = store.recall(setup.name, setup.layout, self.clock() - self._window)
        self.ledger = Ledger(setup.layout, resumed)
        live.restore(setup.layout.style, resumed.status, counters)
        self.source.info = SourceInfo(*(getattr(self.ledger.last, name) for name in SourceInfo._fields))
        self._warnings: tuple[str, ...] = ()
        self._revised = True
        self._skipped: list[KeyPath] = []
        self._uncounted_reads = 0

    def classifier(self, verdicts: Mapping[KeyPath, Verdicts] = MappingProxyType({})) -> Classifier:
        source = self.source

        def verdict(key: Key) -> Verdict | None:
            """The source's word now or, where it has not spoken in this cycle, what it said before."""
            if key.resource in verdicts:
                return verdicts[key.resource](key.attribute)
            episode = None if source.layout.is_tree else self.ledger.episodes.of(key.resource).get(key.attribute)
            if episode is None:
                return None
            return Verdict(episode.difference.in_scope, episode.difference.kind == "provider_default" or None)

        return Classifier(
            layout=source.layout,
            rules=source.rules,
            defaults=source.defaults,
            report_undeclared=self.setup.target.undeclared == "report",
            partial=source.partial,
            named_only=source.named_only,
            verdicts=verdict,
            seal=source.sealer.seal_value,
            documents=source.documents.get,
        )

    def result(self) -> TargetResult:
        return self.live.result(self.clock())

    def cycle(self, request: Request, cause: CycleCause) -> Commit | None:
        """Returns what was committed, if anything was."""
        began, stopwatch = self.clock(), time.perf_counter()
        self._revised |= self.source.refresh_defaults()
        record, actual = Reading(), Reading()
        if self.source.has_defaults:
            record, actual = self.source.observe(request._replace(open=self.ledger.episodes.open), self.ledger.sides)
        compared = self.source.has_defaults and bool(record.scopes or self.ledger.version)
        revised = self._revised and compared
        marks = self.source.sealer.take_fresh()
        exposed = self._reseal(marks, everything=revised and self.source.rules.decides_secrets)
        if () in actual.scopes:
            self._skipped = actual.skipped
        self._uncounted_reads += record.files_read + actual.files_read

        now, before = self.clock(), self.ledger.last
        whole = began if () in actual.scopes else cause.swept_from if compared else None
        snapshot = Snapshot(
            taken_at=now,
            trigger=cause.trigger,
            complete_from=whole,
            duration=round(
                max(0, now - whole) / 1e6 if cause.swept_from and whole else time.perf_counter() - stopwatch, 4
            ),
            files_read=self._uncounted_reads,
            **self.source.info._asdict(),
            error=self.source.error or (None if self._has_items(record, actual) else _NOTHING_COMPARED),
        )
        options = CompareOptions(
            self.classifier(actual.verdicts),
            self._change_times,
            self._window,
            revised,
            cause.applied and not snapshot.error,
            cause.corrected,
        )
        commit = self.ledger.advance(Observation(began, actual, record), snapshot, options)
        self._revised &= not revised
        marks += self.source.sealer.take_fresh()
        self.live.warnings = (*self._warnings, *filter(None, [self.source.warning]))
        if (
            commit.is_empty
            and not ((cause.always and not self.source.warning) or marks or exposed)
            and snapshot.error == before.error
        ):
            return None

        commit = replace(commit, snapshot=replace(commit.snapshot, missed_changes=self._missed(commit, cause)))
        events = chain(cause.events, events_of(self.setup.layout.style, before, commit))
        self._commit(commit, events, marks, exposed)
        if revised and not commit.snapshot.failed:
            self._warnings = tuple(unmatched_patterns(self.source, self.ledger.sides, self._skipped))
            self.live.warnings += self._warnings
        return commit

    def _has_items(self, record: Reading, actual: Reading) -> bool:
        below_the_root = len(actual.resources) > (() in actual.resources and self.setup.layout.whole_resources)
        return any(
            (record.resources, self.ledger.record.resources, below_the_root, actual.blind, self._skipped)
        ) or any(self.ledger.actual.resources)

    def _reseal(self, marks: Iterable[Key], everything: bool) -> set[KeyPath]:
        """Seal what is already known of resources that have turned out to be sensitive, and return them."""
        sides = (self.ledger.record.resources, self.ledger.actual.resources)
        exposed = {key.resource for key in marks if any(key.resource in side for side in sides)}
        for resource in set(chain(*sides)) if everything else set(exposed):
            for side in sides:
                if resource in side and (sealed := self.source.reseal(resource, side[resource])) != side[resource]:
                    side[resource] = sealed
                    exposed.add(resource)
        return exposed

    def _missed(self, commit: Commit, cause: CycleCause) -> int:
        if not cause.unannounced:
            return 0
        changed = {
            path
            for resource, (before, after) in commit.actual.items()
            for attribute, _ in before.items() ^ after.items()
            for path in prefixes(self.setup.layout.place(Key(resource, attribute)))
        }
        return len(changed.intersection(cause.unannounced))

    def _commit(self, commit: Commit, events: Iterable[AuditEvent], marks: list[Key], exposed: set[KeyPath]) -> None:
        setup, source = self.setup, self.source
        if self._store is not None:
            from driftline.store.writer import Scrub

            def seal(key: Key, value: str) -> str:
                return source.reseal(key.resource, {key.attribute: value})[key.attribute]

            for resource in exposed:
                source.documents.reseal(resource)
            scrub = Scrub(exposed, seal, source.sealer.hides) if exposed else None
            self._store.append(setup.name, setup.layout, commit, events, scrub)
            append_marks(setup.state.sensitive_keys(setup.name), setup.layout.style, marks)
        self._uncounted_reads = 0
        self.live.post(commit)

    def amend(self, episodes: Sequence[Episode], trigger: Trigger, events: Sequence[AuditEvent]) -> None:
        self._commit(self.ledger.amend(episodes, trigger, self.clock()), events, [], set())

    def retire(self) -> None:
        self._commit(self.ledger.retire(self.clock()), (), [], set())
