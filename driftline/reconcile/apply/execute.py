"""Carry out a plan: back up and write its files, and hand back the triggers and the verification that must follow."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from driftline.collector.source import Request
from driftline.engine.causes import CycleCause
from driftline.engine.tracker import Tracker
from driftline.engine.view import TargetView
from driftline.reconcile.apply.backups import Backup, SavedEntry, drop_old
from driftline.reconcile.apply.companions import keep_sets_whole
from driftline.reconcile.apply.pending import ApplyResult, PendingApply
from driftline.reconcile.apply.triggers import Triggers
from driftline.reconcile.selection import subject_of
from driftline.reconcile.steps import CHANGED_SINCE_PLAN, Step, write_steps
from driftline.reconcile.tree import Tree, fingerprint
from driftline.schemas.actors import Actor
from driftline.schemas.history import AuditEvent, SnapshotCause
from driftline.schemas.keys import Key, show_path
from driftline.schemas.plans import ActionOptions, Operation, Outcome, Stage, TriggerRun
from driftline.store.rows import key_row
from driftline.system.accounts import user_name

STILL_DIFFERS = "it was written, and still differs"


class ApplyPlan(NamedTuple):
    outcome: Outcome
    #: The steps of the outcome's operations, in the same order.
    steps: list[Step]

    @classmethod
    def of(cls, view: TargetView, outcome: Outcome, steps: list[Step]) -> "ApplyPlan":
        outcome.operations = [
            Operation(step.action, show_path(step.path), [subject_of(view, e) for e in step.episodes]) for step in steps
        ]
        outcome.triggers = [TriggerRun(trigger.title) for trigger in Triggers(view).due(_keys(steps))]
        return cls(outcome, steps)

    def pairs(self) -> Iterator[tuple[Step, Operation]]:
        return zip(self.steps, self.outcome.operations, strict=True)

    def keys(self, result: Stage) -> list[Key]:
        """The keys of the steps that have this result."""
        return _keys(step for step, operation in self.pairs() if operation.result == result)


def _keys(steps: Iterable[Step]) -> list[Key]:
    return [episode.key for step in steps for episode in step.episodes]


def audit_event(view: TargetView, name: str, options: ActionOptions, keys: Sequence[Key]) -> AuditEvent:
    flags = [f"--{flag}" for flag in ("force", "prune") if getattr(options, flag)]
    detail = " ".join(filter(None, (options.reason, *flags))) or None
    return AuditEvent(view.now(), name, options.actor, list(map(view.show, keys)), detail)


def as_own_write(cause: CycleCause, options: ActionOptions) -> CycleCause:
    """Attribute the changes that a cycle finds to Driftline, and to the user who ran it."""
    actor = Actor(login=options.actor, user=user_name(os.geteuid()), program="driftline")
    return cause._replace(written_by=actor, reason=": ".join(filter(None, (cause.trigger, options.reason))))


def execute(
    tracker: Tracker,
    plan: ApplyPlan,
    options: ActionOptions,
    approved: Collection[str] | None,
    past: Tracker | None = None,
) -> PendingApply:
    """Write a plan's files. `approved` holds the tokens of the steps that a person was shown.

    For a restore, the plan's findings are those of `past`, which compares the files with an earlier state.
    """
    view, triggers = (past or tracker).view, Triggers(tracker.view)
    name: SnapshotCause = "correct" if options.by_policy else "apply"
    if past:
        name = "restore"
    request = Request([step.path for step in plan.steps])

    def read_again(cause: CycleCause) -> None:
        tracker.cycle(request, cause)
        if past:
            past.cycle(request, CycleCause())

    # The plan read the disk after the findings were made. Compare again, to check that both saw the same.
    events = []
    if plan.steps and not options.by_policy:
        events.append(audit_event(view, f"{name}.started", options, _keys(plan.steps)))
    read_again(CycleCause(name, events=events, always=bool(events)))
    _skip_outdated(view, plan, approved)

    triggers.save_pending(triggers.due(_keys(plan.steps)))
    _write_with_backup(view, plan)
    written = plan.keys("done")

    def verify() -> ApplyResult:
        events = [audit_event(view, name, options, written)] if written or not options.by_policy else []
        corrected = set(written if options.by_policy else ())
        cause = CycleCause(name, events=events, always=bool(events), corrected=corrected)
        if past:  # Drift that a person brings back on purpose is no live fix.
            tracker.forget_reverts(written)
        read_again(as_own_write(cause, options))
        return ApplyResult(plan.outcome, set(plan.keys("skipped")), _verify(view, plan))

    return PendingApply(plan.outcome, request.paths, partial(triggers.run, triggers.due(written)), verify)


def _skip_outdated(view: TargetView, plan: ApplyPlan, approved: Collection[str] | None) -> None:
    for step, operation in plan.pairs():
        is_current = all(view.episode(episode.key) == episode for episode in step.episodes)
        if not is_current or (approved is not None and step.token not in approved):
            operation.result, operation.error = "skipped", CHANGED_SINCE_PLAN


def _write_with_backup(view: TargetView, plan: ApplyPlan) -> None:
    backups, tree = view.state.backups(view.name), Tree(view.root)
    backup, operations = Backup.next(backups), plan.outcome.operations

    def back_up(number: int, step: Step) -> None:
        keys, shown = [key_row(view.layout.style, key) for key in _keys([step])], operations[number]
        backup.save(
            number,
            SavedEntry(os.fsencode(tree.root), shown.path, keys, shown.findings, step.before, fingerprint(step.after)),
        )

    keep_sets_whole(tree, plan.pairs())
    write_steps(tree, plan.steps, operations, back_up)
    keep_sets_whole(tree, plan.pairs())
    backup.drop(number for number, pair in enumerate(plan.pairs()) if _is_untouched(tree, *pair))
    drop_old(backups)


def _verify(view: TargetView, plan: ApplyPlan) -> set[Key]:
    """Fail each write whose findings are still open, and return their keys."""
    failed = []
    for step, operation in plan.pairs():
        if operation.result == "done" and any(view.episode(key) for key in _keys([step])):
            operation.result, operation.error = "failed", STILL_DIFFERS
            failed.append(step)
    return set(_keys(failed))


def _is_untouched(tree: Tree, step: Step, operation: Operation) -> bool:
    """Whether a path is as it was. A write may fail after the old entry is gone: its backup is then the only copy."""
    try:
        return operation.result == "skipped" or (operation.result == "failed" and tree.read(step.path) == step.before)
    except OSError:
        return False
