"""Settle an expected act once it has ended: a baseline moves with it, and what still differs then is drift."""

from collections.abc import Iterator
from typing import NamedTuple

from driftline.collector.source import Request
from driftline.differ.expected_changes import Settlement
from driftline.engine.causes import CycleCause
from driftline.engine.open_change_set import OpenChangeSet
from driftline.engine.tracker import Tracker
from driftline.reconcile.expected.own_changes import OwnChanges
from driftline.schemas.history import AuditEvent, Commit
from driftline.schemas.keys import Key
from driftline.schemas.observation import Resources


class Settled(NamedTuple):
    commit: Commit | None
    #: The findings that hold both an edit of the act's and someone else's.
    mixed: list[Key]


def settle_ended(tracker: Tracker) -> Iterator[Commit | None]:
    for act in tracker.change_sets.finished(tracker.view.now()):
        yield settle(tracker, act, succeeded=not act.is_deploy).commit


def settle(tracker: Tracker, act: OpenChangeSet, succeeded: bool, actor: str | None = None) -> Settled:
    view, expected = tracker.view, succeeded and act.fully_attributed
    changes = OwnChanges(view, tracker.setup.texts, act, tracker.change_sets.removed_by_others(act))
    adopted: Resources = {}
    if expected and act.id is not None and view.record_traits.is_baseline and not view.last_snapshot.failed:
        adopted = changes.baseline()
    moved = {path: items for path, items in adopted.items() if items != view.record.get(path, {})}

    keys = [
        Key(resource, attribute)
        for resource, of_resource in sorted(view.held().items())
        for attribute, held in of_resource.items()
        if act.id is not None and held.difference and held.is_also_by(act.id)
    ]
    name = ("deploy" if succeeded else "deploy.failed") if act.is_deploy else "trusted"
    event = AuditEvent(view.now(), name, actor, list(map(view.show, keys)), act.reason, None, act.id, act.changed_by)
    if moved:
        tracker.move_baseline(moved, event)
    tracker.change_sets.end(act, expected, [origin for origin in changes.removed if origin.path not in changes.renamed])

    whole_files = adopted.keys() if view.has_file_baseline else ()
    carried = {path: origin.writers for path, origin in changes.origins.items()}
    cause = CycleCause(
        "deploy",
        applied=bool(moved) or (act.is_deploy and succeeded),
        events=[] if moved else [event],
        settlement=Settlement(act.id, whole_files, changes.renamed, carried),
    )
    commit = tracker.cycle(Request(()), cause)
    findings = (view.episode(key) for key in keys if key.resource not in whole_files)
    return Settled(commit, [episode.key for episode in findings if episode and episode.change_set != act.id])
