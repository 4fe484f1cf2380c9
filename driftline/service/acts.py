"""Apply, adopt and ack across targets, and their rehearsals. Every pattern is checked before anything is done."""

from collections.abc import Callable, Sequence
from functools import partial

from driftline.collector.source import Request
from driftline.cycle import CycleCause, Tracker
from driftline.reconcile import adopt, apply
from driftline.reconcile.ack import acknowledge
from driftline.reconcile.selection import matched, require_matches
from driftline.schemas.errors import DriftlineError, Refusal, StoreError
from driftline.schemas.plans import Outcome
from driftline.service import dry_run
from driftline.service.requests import Ack, Act, Adopt, Apply
from driftline.service.runner import Runner
from driftline.statedir.names import StateDir

#: Runs a job on one target's tracker, in the thread that owns it.
_Run = Callable[[Callable[[Tracker], None]], None]


def carry_out(message: Act, runners: Sequence[Runner]) -> list[Outcome]:
    def look(runner: Runner) -> _Run:
        # A plan or a playbook is not run again merely to acknowledge what it last said.
        if not runner.target.command or runner.run(lambda tracker: tracker.ledger.version is None):
            runner.scan(Request(), CycleCause(), full=False)
        return runner.run

    def act(tracker: Tracker) -> Outcome:
        match message:
            case Apply(undo=True):
                return apply.undo(tracker, message.options, message.approved)
            case Apply() if tracker.setup.layout.is_tree or len(runners) == 1:
                return apply.apply(tracker, message.options, message.approved)
            case Adopt():
                return adopt.adopt(tracker, message.options, message.as_default)
            case Ack():
                return acknowledge(tracker, message.options, message.duration)
        return apply.plan(tracker, message.options)[0]

    return _each(message, {runner.name: partial(look, runner) for runner in runners}, act)


def rehearse(state: StateDir, message: Act, progress: dry_run.Progress = None) -> tuple[list[Outcome], frozenset[str]]:
    """What a request would do, and the tokens of its steps. It writes nothing, and needs no lock."""
    tokens: set[str] = set()

    def look(name: str) -> _Run:
        tracker = dry_run.rehearse(state, name, message.definitions.targets[name], progress)
        return lambda job: job(tracker)

    def act(tracker: Tracker) -> Outcome:
        if isinstance(message, Adopt):
            return adopt.preview(tracker, message.options, message.as_default)
        undo = isinstance(message, Apply) and message.undo
        outcome, steps = (apply.plan_undo if undo else apply.plan)(tracker, message.options)
        tokens.update(step.token for step in steps)
        return outcome

    outcomes = _each(message, {name: partial(look, name) for name in message.definitions.targets}, act)
    return outcomes, frozenset(tokens)


def _each(message: Act, looks: dict[str, Callable[[], _Run]], act: Callable[[Tracker], Outcome]) -> list[Outcome]:
    patterns, findings_only = message.options.patterns, not isinstance(message, Apply)
    outcomes: dict[str, Outcome] = {}
    runs: dict[str, _Run] = {}
    found: set[str] = set()
    for name, look in looks.items():
        try:
            runs[name] = look()
            runs[name](lambda tracker: found.update(matched(tracker, patterns, findings_only)))
        except DriftlineError as error:
            if isinstance(error, StoreError) or len(looks) == 1:
                raise
            outcomes[name] = Outcome(name=name, error=str(error))
    require_matches(patterns, found, findings_only)
    for name, run in runs.items():
        try:
            run(lambda tracker: outcomes.update({tracker.setup.name: act(tracker)}))
        except apply.Unrecorded as error:
            outcomes[name] = error.outcome
        except DriftlineError as error:
            outcomes[name] = Outcome(name=name, error=str(error))
    if isinstance(message, Apply) and message.undo and not any(o.operations or o.error for o in outcomes.values()):
        raise Refusal("there is no apply to undo")
    return [outcomes[name] for name in looks]
