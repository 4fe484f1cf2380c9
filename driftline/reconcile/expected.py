"""Settle an expected act once it has ended: a baseline moves with it, and what still differs then is drift."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from driftline.collector.records import baseline
from driftline.collector.source import Request
from driftline.engine.acts import Act
from driftline.engine.causes import CycleCause
from driftline.engine.tracker import Tracker
from driftline.engine.view import TargetView
from driftline.reconcile.adopt.adoption import Adoption
from driftline.reconcile.adopt.baseline import into_file_baseline, into_item_baseline
from driftline.schemas.history import AuditEvent, Commit, Episode
from driftline.schemas.keys import Key
from driftline.schemas.observation import RecordKind
from driftline.schemas.plans import ActionOptions

_ADOPTERS = {RecordKind.FILE_BASELINE: into_file_baseline, RecordKind.ITEM_BASELINE: into_item_baseline}


def settle_ended(tracker: Tracker) -> Iterator[Commit | None]:
    for act in tracker.acts.over(tracker.view.now()):
        yield settle(tracker, act, succeeded=not act.is_deploy)


def settle(tracker: Tracker, act: Act, succeeded: bool, actor: str | None = None) -> Commit | None:
    view, expected = tracker.view, succeeded and act.is_witnessed
    episodes = _held_by(view, act)
    if expected and view.record_kind in _ADOPTERS and not view.last_snapshot.failed:
        adoption = Adoption(view, tracker.setup.texts, ActionOptions())
        _ADOPTERS[view.record_kind](adoption, _alone_in_their_resource(view, episodes))
        if adoption.baseline:
            baseline.amend(tracker.setup, adoption.baseline)
    tracker.acts.end(act, expected)
    name = ("deploy" if succeeded else "deploy.failed") if act.is_deploy else "trusted"
    keys = [view.show(episode.key) for episode in episodes]
    event = AuditEvent(view.now(), name, actor, keys, act.reason, None, act.id, act.changed_by)
    return tracker.cycle(Request(()), CycleCause("deploy", applied=act.is_deploy and succeeded, events=[event]))


def _held_by(view: TargetView, act: Act) -> list[Episode]:
    """The differences that are held for an act, as the episodes that they would be."""
    episode = partial(
        Episode, id=0, born_after=None, born_at=act.started_at, detected_at=act.started_at, delay_basis=None
    )
    return [
        episode(key=Key(resource, attribute), difference=held.difference)
        for resource, of_resource in sorted(view.held().items())
        for attribute, held in of_resource.items()
        if held.credit.change_set == act.id
    ]


def _alone_in_their_resource(view: TargetView, episodes: list[Episode]) -> list[Episode]:
    """To adopt a file whole would also adopt what is held in it for another act, which may yet fail."""
    counts = Counter(episode.key.resource for episode in episodes)
    return [e for e in episodes if counts[e.key.resource] == len(view.held()[e.key.resource])]
