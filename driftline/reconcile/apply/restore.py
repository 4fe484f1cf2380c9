"""Bring files back as they were at some time: an apply whose record is that past state."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from driftline.collector.source import Request
from driftline.collector.targets import prepare
from driftline.engine.causes import CycleCause, Timing
from driftline.engine.live_status import LiveStatus
from driftline.engine.obstacles import DIGEST_ONLY
from driftline.engine.tracker import Tracker
from driftline.reconcile.apply.execute import ApplyPlan, execute
from driftline.reconcile.apply.files import FilesPlanner
from driftline.reconcile.apply.pending import PendingApply
from driftline.reconcile.apply.planner import UNDECLARED
from driftline.reconcile.selection import leave, outcome_of
from driftline.schemas.errors import Refusal
from driftline.schemas.history import Episode, ResumeState
from driftline.schemas.keys import KeyPath, prefixes, within
from driftline.schemas.observation import Reading, Resources
from driftline.schemas.plans import ActionOptions
from driftline.schemas.traits import Unit
from driftline.statedir.key import reader_key

#: Why an apply leaves something alone, and the same in the words of a restore.
_REASONS = {
    DIGEST_ONLY: "only a digest of it was kept: it was closed or binary, or held a secret that has changed since",
    UNDECLARED: "it did not exist then (--prune deletes it)",
}


class PastState(NamedTuple):
    """A file or a folder at some time."""

    path: KeyPath
    #: What was at it and below it, and the folders above it.
    resources: Resources


class RestorePlan(NamedTuple):
    plan: ApplyPlan
    #: Compares the files with their past state, and stores nothing.
    judge: Tracker


def plan_restore(tracker: Tracker, past: PastState, options: ActionOptions) -> RestorePlan:
    view = tracker.view
    if view.layout.unit is not Unit.FILE:
        raise Refusal(f"only files can be restored, and {view.name} is in the {view.layout.name} layout")
    judge = _compared_with(tracker, past)
    planner = FilesPlanner(judge.view, options)
    wanted: list[Episode] = []
    for episode in sorted(judge.view.episodes(), key=lambda episode: episode.key):
        resource = episode.key.resource
        protections = map(planner.protection, view.episodes_of(resource).values())
        if why := next(filter(None, protections), None):
            leave(view, planner.outcome, [episode], f"it has a finding that is protected: {why}")
        elif resource in past.resources or resource in view.actual:  # The target may not watch all of a folder.
            wanted.append(episode)
    plan = ApplyPlan.of(judge.view, planner.outcome, planner.plan(wanted))
    plan.outcome.left_alone = [
        replace(left, reason=_REASONS.get(left.reason, left.reason), blocked=True) for left in plan.outcome.left_alone
    ]
    plan.outcome.error = plan.outcome.error or outcome_of(view).error
    return RestorePlan(plan, judge)


def restore(
    tracker: Tracker, past: PastState, options: ActionOptions, approved: Collection[str] | None
) -> PendingApply:
    plan, judge = plan_restore(tracker, past, options)
    if plan.outcome.error or not plan.steps:
        return PendingApply.without_writes(plan.outcome)
    return execute(tracker, plan, options, approved, judge)


def _compared_with(tracker: Tracker, past: PastState) -> Tracker:
    """A tracker that has compared one path with its past. A folder above it counts only if that is gone."""
    own, actual = tracker.setup, tracker.view.actual
    gone = (folder for folder in prefixes(past.path) if folder in past.resources and folder not in actual)
    top = next(gone, past.path)
    record = Reading([()], {path: items for path, items in past.resources.items() if within(path, top)})
    target = replace(own.target, allow_empty=True)
    setup = prepare(own.name, target, own.layout, own.state, reader_key(own.state), stores=False)
    setup = setup._replace(own_files=own.own_files, past=record)
    judge = Tracker(setup, None, LiveStatus(own.name), Timing(tracker.view.now), ResumeState())
    judge.source.record.holds_extended = tracker.source.record.holds_extended
    judge.cycle(Request([top]), CycleCause())
    return judge
