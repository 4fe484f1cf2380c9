"""The `correct` policy: revert drift once its grace is over, and give up on what comes back."""

import logging
from collections import Counter

from msgspec.structs import replace

from driftline.differ.companions import has_companions
from driftline.engine.tracker import Tracker
from driftline.reconcile.actions import correct
from driftline.reconcile.apply.execute import ApplyResult
from driftline.reconcile.selection import is_corrected
from driftline.schemas.history import AuditEvent, Episode
from driftline.schemas.times import SECOND, micros

log = logging.getLogger(__name__)

_RETRY = 60 * SECOND
#: An item that changes under this many plans in a row has another writer.
_MOST_SKIPS = 3


class Corrector:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._view = tracker, tracker.view
        self._grace = micros(self._view.target.grace)
        #: For each episode that could not be corrected: when to try again, and why it failed.
        self._put_off: dict[int, tuple[int, str]] = {}
        self._skips: Counter[int] = Counter()
        self._version, self._next = -1, 0

    def _due_at(self, episode: Episode) -> int | None:
        view, found = self._view, episode.difference
        if not (episode.is_drift and found.in_scope) or episode.returns or view.awaits_deploy(episode.key):
            return None
        if not is_corrected(view, episode.key):
            return None
        retry_at = self._put_off.get(episode.id, (0, ""))[0]
        return max(episode.detected_at + self._grace, episode.acknowledged_until or 0, retry_at)

    def seconds_left(self) -> float:
        """How long it is until a correction may be due."""
        return (self._next - self._view.now()) / SECOND if self._view.version == self._version else 0

    def step(self) -> None:
        view, now = self._view, self._view.now()
        if self._tracker.change_sets.are_running or (view.version == self._version and now < self._next):
            return
        waiting = [(at, episode) for episode in view.episodes() if (at := self._due_at(episode))]
        ids = {episode.id for _, episode in waiting}
        self._put_off = {number: why for number, why in self._put_off.items() if number in ids}
        self._skips = Counter({number: count for number, count in self._skips.items() if number in ids})
        self._version, self._next = view.version, min((at for at, _ in waiting), default=now + _RETRY)
        due = [episode for at, episode in waiting if at <= now]
        if any(has_companions(episode.key.resource) for episode in due):  # Those may have waited for this one.
            due += [e for at, e in waiting if at > now and e.id in self._put_off and has_companions(e.key.resource)]
        if due and not view.last_snapshot.failed:
            self._settle(due, correct(self._tracker, due))

    def _settle(self, episodes: list[Episode], result: ApplyResult) -> None:
        outcome = result.outcome
        view, about = self._view, {"target": self._view.name}
        causes = {left.key: left.reason for left in outcome.left_alone}
        causes |= {found.key: done.error for done in outcome.operations if done.error for found in done.findings}
        fought, events = [], []
        for episode in episodes:
            key = view.show(episode.key)
            current = view.episode(episode.key)
            cause = causes.get(key) or outcome.error or "it cannot be written"
            if episode.key in result.overtaken:
                self._skips[episode.id] += 1
            if current is None:
                log.info("corrected %s", key, extra=about | {"event": "corrected", "key": key})
            elif episode.key in result.overwritten or self._skips[episode.id] >= _MOST_SKIPS:
                log.warning("%s has another writer, and is no longer corrected", key, extra=about)
                fought.append(replace(current, returns=current.returns + 1))
                found = current.difference
                events.append(AuditEvent(view.now(), "drift.returned", None, [key], found.kind, found.severity))
            elif episode.key not in result.overtaken:
                if self._put_off.get(episode.id, (0, ""))[1] != cause:
                    log.warning("cannot correct %s: %s", key, cause, extra=about)
                self._put_off[episode.id] = view.now() + _RETRY, cause
        for run in outcome.triggers:
            if run.error:
                log.error("the trigger %s is still owed: %s", run.name, run.error, extra=about)
        if fought:
            self._tracker.amend(fought, "correct", events)
