"""Plan, apply and undo: write, run the triggers, and look again to verify."""

import os
import stat
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from driftline.collector.source import Request
from driftline.cycle import CycleCause, Tracker
from driftline.reconcile import backups
from driftline.reconcile.advice import advise
from driftline.reconcile.backups import Backup, Saved
from driftline.reconcile.plan_attributes import AttributesPlanner
from driftline.reconcile.plan_files import FilesPlanner
from driftline.reconcile.planner import Step, in_write_order
from driftline.reconcile.selection import chosen, outcome_of, subject_of
from driftline.reconcile.tree import Entry, Tree, fingerprint
from driftline.reconcile.triggers import Triggers
from driftline.schemas.errors import Refusal, StoreError, reason
from driftline.schemas.history import AuditEvent, Episode, Trigger
from driftline.schemas.keys import Key, KeyPath, parse_path, printable, show_key, show_path, within
from driftline.schemas.plans import ActionOptions, Operation, Outcome, TriggerRun
from driftline.store.rows import key_of, key_row

CHANGED = "it changed after the plan"
STILL_DIFFERS = "it was written, and still differs"


def plan(
    tracker: Tracker, options: ActionOptions, episodes: Sequence[Episode] | None = None
) -> tuple[Outcome, list[Step]]:
    """The steps are those of the outcome's operations, in the same order."""
    episodes = chosen(tracker, options.patterns) if episodes is None else episodes
    if not tracker.setup.layout.is_tree:
        return advise(tracker, episodes), []
    planner = (FilesPlanner if tracker.setup.layout.whole_resources else AttributesPlanner)(tracker, options)
    steps, outcome = planner.plan(episodes), planner.outcome
    outcome.operations = [
        Operation(step.action, show_path(step.path), [subject_of(tracker, e) for e in step.episodes]) for step in steps
    ]
    outcome.triggers = [TriggerRun(hook.title) for hook in Triggers(tracker.setup).due(_keys(steps))]
    return outcome, steps


def _keys(steps: Sequence[Step]) -> list[Key]:
    return [episode.key for step in steps for episode in step.episodes]


def _audit(tracker: Tracker, name: str, options: ActionOptions, keys: Sequence[Key]) -> AuditEvent:
    shown = [show_key(tracker.setup.layout.style, key) for key in keys]
    flags = [f"--{flag}" for flag in ("force", "prune") if getattr(options, flag)]
    return AuditEvent(
        tracker.clock(), name, options.actor, shown, " ".join(filter(None, (options.reason, *flags))) or None
    )


def apply(
    tracker: Tracker,
    options: ActionOptions,
    approved: Collection[str] | None = None,
    corrections: Sequence[Episode] | None = None,
) -> Outcome:
    """`approved` holds the tokens of the steps that a person was shown. `corrections` are the daemon's own choice."""
    outcome, steps = plan(tracker, options, corrections)
    name: Trigger = "correct" if options.by_policy else "apply"
    if not tracker.setup.layout.is_tree:
        outcome.error = f"Driftline does not write to a {tracker.setup.layout.name} target: use the tool that owns it"
    if outcome.error or (options.by_policy and not steps):
        return outcome
    setup, paths, triggers = tracker.setup, [step.path for step in steps], Triggers(tracker.setup)
    # The plan read the disk after the findings were made. A second look shows that both saw the same.
    started = [_audit(tracker, "apply.started", options, _keys(steps))] * (bool(steps) and not options.by_policy)
    tracker.cycle(Request(paths), CycleCause(name, events=started, always=bool(started)))
    for step, operation in zip(steps, outcome.operations, strict=True):
        current = all(tracker.ledger.episodes.of(e.key.resource).get(e.key.attribute) == e for e in step.episodes)
        if not current or (approved is not None and step.token not in approved):
            operation.result, operation.error = "skipped", CHANGED

    backup, root = Backup.next(setup.state.backups(setup.name)), setup.target.actual or ""

    def keep(number: int, step: Step) -> None:
        keys = [key_row(setup.layout.style, episode.key) for episode in step.episodes]
        done = outcome.operations[number]
        backup.save(
            number, Saved(os.fsencode(root), done.path, keys, done.findings, step.before, fingerprint(step.after))
        )

    triggers.owe(triggers.due(_keys(steps)))
    write_steps(Tree(root), steps, outcome.operations, keep)
    backup.drop(n for n, step in enumerate(steps) if _is_untouched(Tree(root), step, outcome.operations[n]))
    backups.drop_old(setup.state.backups(setup.name))
    written = _keys([step for step, done in zip(steps, outcome.operations, strict=True) if done.result == "done"])
    try:
        outcome.triggers = triggers.run(written)
        events = [_audit(tracker, name, options, written)] * bool(written or not options.by_policy)
        corrected = set(written if options.by_policy else ())
        tracker.cycle(Request(paths), CycleCause(name, events=events, always=bool(events), corrected=corrected))
    except StoreError as error:
        raise Unrecorded(outcome, error) from None
    for step, operation in zip(steps, outcome.operations, strict=True):
        still_open = (key.attribute in tracker.ledger.episodes.of(key.resource) for key in _keys([step]))
        if operation.result == "done" and any(still_open):
            operation.result, operation.error = "failed", STILL_DIFFERS
    return outcome


def _is_untouched(tree: Tree, step: Step, operation: Operation) -> bool:
    """A write may fail after the old entry is gone, and then its backup is the only copy."""
    try:
        return operation.result == "skipped" or (operation.result == "failed" and tree.read(step.path) == step.before)
    except OSError:
        return False


class Unrecorded(StoreError):
    """Files were written, and then the store failed. What was done must still be told."""

    def __init__(self, outcome: Outcome, error: StoreError) -> None:
        super().__init__(str(error))
        self.outcome = outcome
        outcome.error = f"what was written is not verified: {error}"


def write_steps(
    tree: Tree, steps: Sequence[Step], operations: Sequence[Operation], keep: Callable[[int, Step], None] | None = None
) -> None:
    """One failure never stops the other steps. A folder stays writable until all inside it is done."""
    to_close: list[tuple[KeyPath, Entry, Operation]] = []
    for number, (step, operation) in enumerate(zip(steps, operations, strict=True)):
        if operation.result != "planned":
            continue
        after = step.after
        if after and after.type == "directory" and ~after.mode & stat.S_IRWXU:
            to_close.append((step.path, after, operation))
            after = after._replace(mode=after.mode | stat.S_IRWXU)
        try:
            if keep:
                keep(number, step)
            if tree.read(step.path) == step.before:
                tree.put(step.path, step.before, after)
                operation.result = "done"
            else:
                operation.result, operation.error = "skipped", CHANGED
        except (OSError, StoreError) as error:
            operation.result, operation.error = "failed", reason(error) if isinstance(error, OSError) else str(error)
    for path, entry, operation in reversed(to_close):
        try:
            if operation.result == "done":
                tree.put(path, entry, entry)
        except OSError as error:
            operation.result, operation.error = "failed", reason(error)


def plan_undo(tracker: Tracker, options: ActionOptions) -> tuple[Outcome, list[Step]]:
    setup, outcome = tracker.setup, outcome_of(tracker)
    backup = Backup.last(setup.state.backups(setup.name))
    saved = {parse_path(each.path): each for each in (backup.load() if backup else {}).values()}
    tree, steps = Tree(setup.target.actual or ""), []
    for path, each in saved.items():
        if each.root != os.fsencode(tree.root):
            raise Refusal(f"the last apply wrote to {printable(os.fsdecode(each.root))}, which is another place")
        try:
            present = tree.read(path)
        except OSError as error:
            raise Refusal(f"cannot read {each.path}: {reason(error)}") from None
        steps += [Step(path, present, each.before)] * (present != each.before)
    steps = in_write_order(steps)
    for step in steps:
        backwards = [replace(found, record=found.actual, actual=found.record) for found in saved[step.path].findings]
        outcome.operations.append(operation := Operation(step.action, show_path(step.path), backwards))
        if any(within(step.path, scope) for _, scope in tracker.ledger.coverage.blind):
            operation.result, operation.error = "skipped", "it lies in a blind spot"
        elif fingerprint(step.before) != saved[step.path].after and not options.force:
            operation.result, operation.error = "skipped", "it changed after the apply (--force overrides)"
    return outcome, steps


def undo(tracker: Tracker, options: ActionOptions, approved: Collection[str] | None) -> Outcome:
    """What is restored leaves the backup, so the next undo goes one apply further back."""
    setup = tracker.setup
    outcome, steps = plan_undo(tracker, options)
    if (backup := Backup.last(setup.state.backups(setup.name))) is None:
        return outcome
    for step, operation in zip(steps, outcome.operations, strict=True):
        if approved is not None and step.token not in approved:
            operation.result, operation.error = "skipped", CHANGED
    saved, triggers = backup.load(), Triggers(setup)

    def keys_at(results: Collection[str]) -> list[Key]:
        paths = {operation.path for operation in outcome.operations if operation.result in results}
        return [key_of(setup.layout.style, *key) for each in saved.values() if each.path in paths for key in each.keys]

    triggers.owe(triggers.due(keys_at(["planned"])))
    by_path, redo = {each.path: each for each in saved.values()}, Backup.next(setup.state.backups(setup.name))

    def keep(number: int, step: Step) -> None:
        """What --force overwrites is in no backup yet, so this undo can itself be undone."""
        if fingerprint(step.before) != (earlier := by_path[show_path(step.path)]).after:
            redo.save(number, replace(earlier, findings=[], before=step.before, after=fingerprint(step.after)))

    write_steps(Tree(setup.target.actual or ""), steps, outcome.operations, keep)
    left = {operation.path for operation in outcome.operations if operation.result != "done"}
    backup.drop(number for number, each in saved.items() if each.path not in left)
    restored = keys_at(["done"])
    outcome.triggers = triggers.run(restored)
    tracker.ledger.episodes.pardon(restored)
    tracker.cycle(
        Request([s.path for s in steps]), CycleCause("undo", events=[_audit(tracker, "undo", options, restored)])
    )
    return outcome
