"""What an apply, an undo or an adoption would do. This writes nothing, and needs no lock."""

from collections.abc import Mapping
from functools import partial

from driftline.collector.tree.reader import Progress
from driftline.engine.tracker import Tracker
from driftline.reconcile import actions
from driftline.reconcile.apply.undo import plan_undo
from driftline.schemas.config import Target
from driftline.schemas.plans import Outcome
from driftline.service.acts import RunJob, on_each_target
from driftline.service.dry_run import scan_unstored
from driftline.service.requests import Act, Adopt, Apply
from driftline.statedir.names import StateDir


def rehearse(
    state: StateDir, targets: Mapping[str, Target], message: Act, progress: Progress | None = None
) -> tuple[list[Outcome], frozenset[str]]:
    """The outcomes of a request, and the tokens of its steps."""
    tokens: set[str] = set()

    def look(name: str) -> RunJob:
        tracker = scan_unstored(state, name, targets[name], progress)
        return lambda job: job(tracker)

    def act(tracker: Tracker) -> Outcome:
        if isinstance(message, Adopt):
            return actions.preview_adoption(tracker, message.options, message.as_default)
        is_undo = isinstance(message, Apply) and message.undo
        outcome, steps = (plan_undo if is_undo else actions.plan)(tracker.view, message.options)
        tokens.update(step.token for step in steps)
        return outcome

    outcomes = on_each_target(message, {name: partial(look, name) for name in message.targets}, act)
    return outcomes, frozenset(tokens)
