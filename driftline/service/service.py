"""Carry out requests on a state directory whose lock the caller holds."""

import logging
import os
import threading
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from driftline.collector.feeds.transport import Fetched
from driftline.collector.layouts.registry import TRAITS
from driftline.collector.records import baseline
from driftline.collector.secrets.sensitive_keys import prune_sensitive_keys
from driftline.collector.source import Request
from driftline.differ.findings import failed
from driftline.engine.causes import CycleCause, Timing
from driftline.engine.live_status import LiveStatus
from driftline.engine.tracker import Tracker
from driftline.schemas.config import Target
from driftline.schemas.errors import DriftlineError, Refusal, StoreError
from driftline.schemas.history import AuditEvent
from driftline.schemas.plans import Outcome
from driftline.schemas.results import TargetResult
from driftline.schemas.times import DAY, micros
from driftline.schemas.traits import LayoutTraits
from driftline.service.requests import Act, Baseline, Deploy, Ingest, Message, Publish, Reply, Scan, Status
from driftline.service.runner import Context, Runner
from driftline.service.texts import documents_of
from driftline.statedir.key import writer_key
from driftline.statedir.names import StateDir
from driftline.statedir.targets import Definitions, load_known, rememberable, save_known
from driftline.store.writer import Store

log = logging.getLogger(__name__)

MakeRunner = Callable[[Context, str, Target, LiveStatus | None], Runner]


class Service:
    def __init__(
        self,
        state: StateDir,
        make_runner: MakeRunner = Runner,
        timing: Timing | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        self.state = state
        self.known = load_known(state)
        self.runners: dict[str, Runner] = {}
        self._make_runner = make_runner
        self._timing = timing or Timing()
        self._progress = progress
        self._key = writer_key(state)
        self._defining = threading.RLock()
        self.store = Store(state, TRAITS)
        self.store.database.publish_to = self._published_file()

    def _published_file(self) -> str | None:
        place = self.known.publish_to
        return place if place is None or place.endswith(".duckdb") else f"{place}/history.duckdb"

    def _context(self) -> Context:
        published = self._published_file()
        own = (published, f"{published}.new") if published else ()
        return Context(self.state, self._key, self.store, self._timing, own)

    def handle(self, message: Message) -> Reply:
        match message:
            case Scan():
                return self._each(message.definitions, partial(self._scan, message))
            case Baseline():
                return self._each(message.definitions, partial(self._baseline, message))
            case Ingest():
                return self._each(message.definitions, partial(self._ingest, message))
            case Act():
                return Reply(outcomes=tuple(self._act(message)))
            case Deploy():
                return self._deploy(message)
            case Status():
                return Reply(tuple(runner.live.result(self._timing.clock()) for runner in list(self.runners.values())))
            case Publish():
                self.store.database.publish()
                return Reply()

    def define(self, given: Definitions) -> list[Runner]:
        """Put targets and settings in force. Returns the targets' runners."""
        with self._defining:
            before = self.known
            if given.has_settings:
                self.known = replace(self.known, publish_to=given.publish_to, keep=given.keep)
                self.store.database.publish_to = self._published_file()
            for name, origin in before.origins.items():
                if origin == given.all_of and name not in given.targets:
                    self._retire(name)
            runners = [self._runner(name, target) for name, target in given.targets.items()]
            self.known = replace(
                self.known,
                targets=self.known.targets | {name: rememberable(t) for name, t in given.targets.items()},
                origins=self.known.origins | given.origins,
            )
            if self.known != before:
                save_known(self.state, self.known)
            return runners

    def _runner(self, name: str, target: Target) -> Runner:
        runner, context = self.runners.get(name), self._context()
        if runner is None or (runner.target, runner.context) != (target, context):
            if runner is not None:
                runner.stop()
            runner = self.runners[name] = self._make_runner(context, name, target, runner.live if runner else None)
        return runner

    def _retire(self, name: str) -> None:
        log.info("no longer in the config: its open episodes end as unmanaged", extra={"target": name})
        if runner := self.runners.pop(name, None):
            runner.stop()
        if name in self.store.layouts():
            Runner(self._context(), name, self.known.targets[name]).run(Tracker.retire)
        self._forget(name)

    def _forget(self, name: str) -> None:
        targets = {other: target for other, target in self.known.targets.items() if other != name}
        origins = {other: origin for other, origin in self.known.origins.items() if other != name}
        self.known = replace(self.known, targets=targets, origins=origins)

    def _each(self, definitions: Definitions, job: Callable[[Runner], None]) -> Reply:
        """Run a job on each target. One that fails never stops the others."""
        earlier = self._in_force()
        results: list[TargetResult] = []
        for runner in self.define(definitions):
            error = None
            try:
                job(runner)
            except StoreError:
                raise
            except DriftlineError as failure:
                error = failure
                if runner.name not in definitions.origins:
                    self._take_back(runner.name, earlier.get(runner.name))
            result = runner.live.result(self._timing.clock())
            results.append(failed(runner.name, error) if error else result)
        self.prune()
        return Reply(tuple(results))

    def _act(self, message: Act) -> list[Outcome]:
        from driftline.service.acts import carry_out

        earlier = self._in_force()
        try:
            return carry_out(message, self.define(message.definitions))
        except DriftlineError:
            for name in message.definitions.targets.keys() - message.definitions.origins.keys():
                if name in earlier or name not in self.store.layouts():
                    self._take_back(name, earlier.get(name))
            raise

    def _deploy(self, message: Deploy) -> Reply:
        from driftline.service.deploys import begin_deploy, end_deploy

        runners = self.define(message.definitions)
        trees = [r for r in runners if r.target.facts is not None or r.run(lambda tracker: tracker.view.layout.is_tree)]
        if not trees:
            raise Refusal("a deploy is for trees and host facts, and there is none")
        if message.succeeded is not None:
            return Reply(deployed=tuple(end_deploy(runner, message) for runner in trees))
        for runner in trees:
            begin_deploy(runner, message)
        return Reply()

    def _in_force(self) -> dict[str, Target]:
        return self.known.targets | {name: runner.target for name, runner in self.runners.items()}

    def _take_back(self, name: str, earlier: Target | None) -> None:
        """Put a target's earlier definition back: a mistyped flag must not replace the one that worked."""
        with self._defining:
            if earlier is not None:
                self.define(Definitions({name: earlier}))
                return
            self.runners.pop(name).stop()
            self._forget(name)
            save_known(self.state, self.known)

    def _scan(self, message: Scan, runner: Runner) -> None:
        events = [AuditEvent(self._timing.clock(), "record.applied", message.actor, [])] if message.applied else []
        runner.scan(Request(progress=self._progress), CycleCause(applied=message.applied, events=events), message.full)

    def _ingest(self, message: Ingest, runner: Runner) -> None:
        def take(tracker: Tracker) -> None:
            if tracker.view.layout.is_tree:
                raise Refusal(f"it is in the {tracker.view.layout.name} layout, which reads a folder, not a document")
            tracker.cycle(Request(handed_in=_as_fetched(message.data)), CycleCause("ingest"))

        runner.run(take)

    def _baseline(self, message: Baseline, runner: Runner) -> None:
        if runner.target.names_record:
            record = runner.target.record or "from its `record_command`"
            raise DriftlineError(f"it has a record, {record}: name another --target for a baseline")

        def capture(tracker: Tracker) -> None:
            reading, request = tracker.source.capture(
                Request(progress=self._progress, handed_in=_as_fetched(message.data))
            )
            baseline.save(self.state.baseline(runner.name), tracker.view.layout, reading)
            event = AuditEvent(self._timing.clock(), "baseline", message.actor, [], None)
            tracker.cycle(request, CycleCause("baseline", applied=True, events=[event]))

        runner.run(capture)

    def prune(self) -> None:
        """Prune the history. That rewrites the file, so it waits until a tenth of `keep`, or a day, has run out."""
        if self.known.keep is None:
            return
        keep = micros(self.known.keep)
        time = self._timing.clock()
        horizon = time - keep - self.store.jumped_time(time, keep)
        if horizon - self.store.pruned_until() > min(DAY, keep // 10) and self.store.prune(horizon):
            for name, layout in self.store.layouts().items():
                if os.path.isdir(self.state.texts(name)):
                    documents_of(self.state, name, layout).prune(self.store.contents(name), horizon)
                if os.path.exists(self.state.sensitive_keys(name)):
                    self._prune_sensitive_keys(name, layout)
            log.info("pruned the history older than %s", self.known.keep)

    def _prune_sensitive_keys(self, name: str, layout: LayoutTraits) -> None:
        """A running target adds to its list of keys, so it prunes that itself, between two cycles."""
        if name not in self.runners:
            prune_sensitive_keys(self.state.sensitive_keys(name), layout, self.store.resources(name, layout.style))
            return
        try:
            self.runners[name].run(Tracker.prune_sensitive_keys)
        except DriftlineError as error:
            log.warning("its list of sensitive keys was not pruned: %s", error, extra={"target": name})

    def close(self) -> None:
        """Stop and publish. A copy that cannot be published loses no result: the next reader asks for one."""
        for runner in self.runners.values():
            runner.stop()
        try:
            self.store.database.publish()
        except StoreError as error:
            log.error("%s", error)
        finally:
            self.store.database.close()


def _as_fetched(data: bytes | None) -> list[Fetched]:
    return [] if data is None else [Fetched("the input", data)]
