"""Run `apply`, `restore`, `adopt` and `ack` on several targets. Every pattern is checked before anything is done."""

from collections.abc import Callable, Sequence
from functools import partial

from driftline.collector.source import Request
from driftline.engine.causes import CycleCause
from driftline.engine.tracker import Tracker
from driftline.reconcile import actions
from driftline.reconcile.ack import acknowledge
from driftline.reconcile.apply.pending import Unrecorded
from driftline.reconcile.apply.restore import PastState, restore
from driftline.reconcile.apply.undo import undo
from driftline.reconcile.selection import matched, require_matches
from driftline.schemas.errors import DriftlineError, Refusal, StoreError
from driftline.schemas.keys import parse_path
from driftline.schemas.observation import Resources
from driftline.schemas.plans import Outcome
from driftline.service.requests import Ack, ActionRequest, Adopt, Apply, Restore
from driftline.service.runner import Runner

#: Runs a job on one target's tracker, in the thread that owns it.
RunJob = Callable[[Callable[[Tracker], None]], None]


def carry_out(message: ActionRequest, runners: Sequence[Runner]) -> list[Outcome]:
    def scan(runner: Runner) -> RunJob:
        # A plan or a playbook is not run again merely to acknowledge what it last said.
        if not runner.target.command or runner.run(lambda tracker: not tracker.view.has_record):
            runner.scan(Request(), CycleCause(), full=False)
        return runner.run

    def perform(tracker: Tracker) -> Outcome:
        runner = next(each for each in runners if each.name == tracker.view.name)
        match message:
            case Restore():
                return runner.finish_apply(restore(tracker, past_state(message), message.options, message.approved))
            case Apply(undo=True):
                return runner.finish_apply(undo(tracker, message.options, message.approved))
            case Apply() if tracker.view.layout.is_tree or len(runners) == 1:
                return runner.finish_apply(actions.apply(tracker, message.options, message.approved))
            case Adopt():
                return actions.adopt(tracker, message.options, message.as_default)
            case Ack():
                return acknowledge(tracker, message.options, message.duration)
        return actions.plan(tracker.view, message.options).outcome

    return on_each_target(message, {runner.name: partial(scan, runner) for runner in runners}, perform)


def past_state(message: Restore) -> PastState:
    resources: Resources = {
        parse_path(path): {(name,): value for name, value in items.items()} for path, items in message.resources.items()
    }
    return PastState(parse_path(message.path), resources, message.time, list(map(parse_path, message.unseen)))


def on_each_target(
    message: ActionRequest, scans: dict[str, Callable[[], RunJob]], perform: Callable[[Tracker], Outcome]
) -> list[Outcome]:
    """Scan every target, check that the request's patterns and change set match something, and only then act.

    `scans` has a function for each target that scans it, and returns the way to run a job on it.
    """
    patterns = message.options.patterns
    findings_only = not isinstance(message, Apply)
    outcomes: dict[str, Outcome] = {}
    runs: dict[str, RunJob] = {}
    found: set[str] = set()
    change_sets: set[int | None] = {None}
    for name, scan in scans.items():
        try:
            runs[name] = scan()
            runs[name](lambda tracker: found.update(matched(tracker.view, patterns, findings_only)))
            runs[name](lambda tracker: change_sets.update(episode.change_set for episode in tracker.view.episodes()))
        except DriftlineError as error:
            if isinstance(error, StoreError) or len(scans) == 1:
                raise
            outcomes[name] = Outcome(name=name, error=str(error))
    require_matches(patterns, found, findings_only)
    if (number := message.options.change_set) not in change_sets:
        raise Refusal(f"change set {number} has no open finding, so nothing was done: `driftline activity` lists them")
    for name, run in runs.items():
        try:
            run(lambda tracker: outcomes.update({tracker.view.name: perform(tracker)}))
        except Unrecorded as error:
            outcomes[name] = error.outcome
        except DriftlineError as error:
            outcomes[name] = Outcome(name=name, error=str(error))
    if isinstance(message, Apply) and message.undo and not any(o.operations or o.error for o in outcomes.values()):
        raise Refusal("there is no apply to undo")
    return [outcomes[name] for name in scans]
