"""Work out what an apply, an undo, a restore or an adoption would do. This writes nothing, and needs no lock."""

from collections.abc import Mapping
from functools import partial

from driftline.collector.tree.reader import Progress
from driftline.engine.tracker import Tracker
from driftline.reconcile import actions
from driftline.reconcile.apply.restore import plan_restore
from driftline.reconcile.apply.undo import plan_undo
from driftline.schemas.config import Target
from driftline.schemas.plans import Outcome
from driftline.service.actions import RunJob, on_each_target, past_state
from driftline.service.dry_run import scan_unstored
from driftline.service.requests import ActionRequest, Adopt, Apply, Restore
from driftline.statedir.names import StateDir


def preview(
    state: StateDir, targets: Mapping[str, Target], message: ActionRequest, progress: Progress | None = None
) -> tuple[list[Outcome], frozenset[str]]:
    """The outcomes that a request would have, and a token for each step, by which a person approves that step."""
    tokens: set[str] = set()

    def scan(name: str) -> RunJob:
        tracker = scan_unstored(state, name, targets[name], progress)
        return lambda job: job(tracker)

    def plan(tracker: Tracker) -> Outcome:
        if isinstance(message, Adopt):
            return actions.preview_adoption(tracker, message.options, message.as_default)
        if isinstance(message, Restore):
            outcome, steps = plan_restore(tracker, past_state(message), message.options).plan
        elif isinstance(message, Apply) and message.undo:
            outcome, steps = plan_undo(tracker.view, message.options)
        else:
            outcome, steps = actions.plan(tracker.view, message.options)
        tokens.update(step.token for step in steps)
        return outcome

    outcomes = on_each_target(message, {name: partial(scan, name) for name in message.targets}, plan)
    return outcomes, frozenset(tokens)
