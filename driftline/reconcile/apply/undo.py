"""Undo the last apply from its backup."""

import os
from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from driftline.collector.source import Request
from driftline.engine.causes import CycleCause
from driftline.engine.tracker import Tracker
from driftline.engine.view import TargetView
from driftline.reconcile.apply.backups import Backup, SavedEntry
from driftline.reconcile.apply.execute import ApplyPlan, as_own_write, audit_event
from driftline.reconcile.apply.pending import ApplyResult, PendingApply
from driftline.reconcile.apply.triggers import Triggers
from driftline.reconcile.selection import outcome_of
from driftline.reconcile.steps import CHANGED_SINCE_PLAN, Step, in_write_order, write_steps
from driftline.reconcile.tree import Tree, fingerprint
from driftline.schemas.errors import Refusal, reason
from driftline.schemas.keys import Key, KeyPath, parse_path, printable, show_path, within
from driftline.schemas.plans import ActionOptions, Operation, Stage
from driftline.store.rows import key_of
from driftline.upgrades.backups import completed


def plan_undo(view: TargetView, options: ActionOptions) -> ApplyPlan:
    outcome, backup = outcome_of(view), Backup.last(view.state.backups(view.name))
    saved = {parse_path(each.path): each for each in (backup.load() if backup else {}).values()}
    tree = Tree(view.root)
    steps = [_restoring(tree, path, each) for path, each in saved.items()]
    steps = in_write_order([step for step in steps if step.before != step.after])
    for step in steps:
        backwards = [replace(found, record=found.actual, actual=found.record) for found in saved[step.path].findings]
        outcome.operations.append(operation := Operation(step.action, show_path(step.path), backwards))
        if any(within(step.path, scope) for scope in view.blind_scopes()):
            operation.result, operation.error = "skipped", "it lies in a blind spot"
        elif fingerprint(step.before) != saved[step.path].after and not options.force:
            operation.result, operation.error = "skipped", "it changed after the apply (--force overrides)"
    return ApplyPlan(outcome, steps)


def _restoring(tree: Tree, path: KeyPath, saved: SavedEntry) -> Step:
    if saved.root != os.fsencode(tree.root):
        raise Refusal(
            f"the last apply wrote to {printable(os.fsdecode(saved.root))}, which is not this target's folder"
        )
    try:
        present = tree.read(path)
    except OSError as error:
        raise Refusal(f"cannot read {saved.path}: {reason(error)}") from None
    return Step(path, present, completed(saved.before, present))


def undo(tracker: Tracker, options: ActionOptions, approved: Collection[str] | None) -> PendingApply:
    """Restore the last backup. Restored entries are dropped from it, so the next undo goes further back."""
    view, backups = tracker.view, tracker.view.state.backups(tracker.view.name)
    outcome, steps = plan = plan_undo(view, options)
    if (backup := Backup.last(backups)) is None:
        return PendingApply.without_writes(outcome)
    for step, operation in plan.pairs():
        if approved is not None and step.token not in approved:
            operation.result, operation.error = "skipped", CHANGED_SINCE_PLAN
    saved, triggers = backup.load(), Triggers(view)
    by_path, redo = {each.path: each for each in saved.values()}, Backup.next(backups)

    def keys_at(result: Stage) -> list[Key]:
        paths = {operation.path for operation in outcome.operations if operation.result == result}
        return [key_of(view.layout.style, *key) for each in saved.values() if each.path in paths for key in each.keys]

    def back_up(number: int, step: Step) -> None:
        """Save what --force overwrites, which is in no backup yet, so that this undo can itself be undone."""
        if fingerprint(step.before) != (earlier := by_path[show_path(step.path)]).after:
            redo.save(number, replace(earlier, findings=[], before=step.before, after=fingerprint(step.after)))

    triggers.save_pending(triggers.due(keys_at("planned")))
    write_steps(Tree(view.root), steps, outcome.operations, back_up)
    left = {operation.path for operation in outcome.operations if operation.result != "done"}
    backup.drop(number for number, each in saved.items() if each.path not in left)
    restored = keys_at("done")
    paths = [step.path for step in steps]

    def verify() -> ApplyResult:
        tracker.forget_reverts(restored)
        event = audit_event(view, "undo", options, restored)
        tracker.cycle(Request(paths), as_own_write(CycleCause("undo", events=[event]), options))
        return ApplyResult(outcome)

    return PendingApply(outcome, paths, partial(triggers.run, triggers.due(restored)), verify)
