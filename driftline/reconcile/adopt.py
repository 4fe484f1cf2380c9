"""Bring the record forward to the actual state."""

import os
from collections.abc import Sequence

from driftline.collector import baseline
from driftline.collector.source import Request
from driftline.cycle import CycleCause, Tracker
from driftline.reconcile.adopt_copies import Golden, into_baseline
from driftline.reconcile.adopt_texts import into_attributes, into_declarations, into_defaults
from driftline.reconcile.adoption import Adoption
from driftline.reconcile.apply import write_steps
from driftline.reconcile.patches import patch_of
from driftline.reconcile.selection import chosen, leave, subject_of
from driftline.reconcile.tree import Tree
from driftline.schemas.history import AuditEvent, Episode
from driftline.schemas.keys import printable
from driftline.schemas.layouts import ATTRIBUTES
from driftline.schemas.plans import ActionOptions, Operation, Outcome


def _prepare(tracker: Tracker, options: ActionOptions, as_default: bool) -> Adoption:
    adoption, setup, episodes = Adoption(tracker, options), tracker.setup, list[Episode]()
    if adoption.outcome.error:
        return adoption
    for episode in chosen(tracker, options.patterns):
        if tracker.ledger.coverage.hides(episode.key):
            leave(tracker, adoption.outcome, [episode], "it lies in a blind spot")
        elif not (episode.is_drift or options.force):
            leave(tracker, adoption.outcome, [episode], "that would undo an edit of the record (--force overrides)")
        else:
            episodes.append(episode)
    if as_default:
        into_defaults(adoption, episodes)
    else:
        _adopt_into_record(adoption, setup.target.record, episodes)
    adoption.outcome.findings = [subject_of(tracker, e) for e in sorted(adoption.adopted, key=lambda e: e.key)]
    return adoption


def _adopt_into_record(adoption: Adoption, record: str | None, episodes: Sequence[Episode]) -> None:
    setup = adoption.tracker.setup
    if record is None and os.path.exists(setup.state.baseline(setup.name)):
        into_baseline(adoption, episodes)
    elif record is None or not setup.layout.is_tree:
        cause = f"Driftline does not edit a {setup.layout.name} record: change it by hand, or use --as-default"
        leave(adoption.tracker, adoption.outcome, episodes, cause)
    elif setup.layout == ATTRIBUTES:
        into_attributes(adoption, record, episodes)
    elif adoption.source.partial:
        into_declarations(adoption, record, episodes)
    else:
        Golden(adoption, record).adopt(episodes)


def preview(tracker: Tracker, options: ActionOptions, as_default: bool) -> Outcome:
    adoption = _prepare(tracker, options, as_default)
    outcome = adoption.outcome
    outcome.patch = patch_of(adoption.edits, os.getcwd(), outcome)
    outcome.warnings += ["a baseline is not a text file, so there is no patch"] * bool(adoption.baseline)
    return outcome


def adopt(tracker: Tracker, options: ActionOptions, as_default: bool) -> Outcome:
    adoption = _prepare(tracker, options, as_default)
    outcome, edits = adoption.outcome, [edit for edit in adoption.edits if edit.step.before != edit.step.after]
    if not adoption.adopted:
        return outcome
    if edits:
        names = (printable(os.path.join(edit.root, *edit.step.path)) for edit in edits)
        outcome.operations = [Operation(edit.step.action, name, []) for edit, name in zip(edits, names, strict=True)]
        write_steps(Tree(edits[0].root), [edit.step for edit in edits], outcome.operations)
    if adoption.baseline:
        _save_baseline(adoption)
    places = [episode.key.resource for episode in adoption.adopted] if tracker.setup.layout.is_tree else []
    tracker.cycle(Request(places), CycleCause("adopt"))
    still = {subject_of(tracker, episode): episode for episode in tracker.ledger.episodes.all()}
    leave(tracker, outcome, (still[found] for found in outcome.findings if found in still), "it still differs")
    outcome.findings = [found for found in outcome.findings if found not in still]
    detail = " ".join(filter(None, (options.reason, "--as-default" * as_default))) or None
    event = AuditEvent(tracker.clock(), "adopt", options.actor, [finding.key for finding in outcome.findings], detail)
    tracker.amend([], "adopt", [event])
    return outcome


def _save_baseline(adoption: Adoption) -> None:
    setup = adoption.tracker.setup
    record = baseline.load(path := setup.state.baseline(setup.name), setup.layout)
    record.resources = {resource: items for resource, items in (record.resources | adoption.baseline).items() if items}
    record.marked |= adoption.source.sealer.file_marks(adoption.baseline)
    baseline.save(path, setup.layout, record)
