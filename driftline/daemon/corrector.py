"""The `correct` policy: revert drift once its grace is over, and give up on what comes back."""

import logging
from collections import Counter

from msgspec.structs import replace

from driftline.cycle import Tracker
from driftline.reconcile.apply import CHANGED, STILL_DIFFERS, apply
from driftline.reconcile.selection import is_corrected
from driftline.schemas.history import AuditEvent, Episode
from driftline.schemas.keys import show_key
from driftline.schemas.plans import ActionOptions, Outcome
from driftline.schemas.times import SECOND, micros

log = logging.getLogger(__name__)

_OPTIONS = ActionOptions(by_policy=True, reason="policy = correct")
_RETRY = 60 * SECOND
#: An item that changes under this many plans in a row has another writer.
_MOST_SKIPS = 3


class Corrector:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._grace = micros(tracker.setup.target.grace)
        #: For each episode that could not be corrected: when to try again, and why it failed.
        self._put_off: dict[int, tuple[int, str]] = {}
        self._skips: Counter[int] = Counter()
        self._version, self._next = -1, 0

    def _due_at(self, episode: Episode) -> int | None:
        tracker, found = self._tracker, episode.difference
        if not (episode.is_drift and found.in_scope) or episode.returns or tracker.ledger.pending.awaits(episode.key):
            return None
        if not is_corrected(tracker, episode.key):
            return None
        retry_at = self._put_off.get(episode.id, (0, ""))[0]
        return max(episode.detected_at + self._grace, episode.acknowledged_until or 0, retry_at)

    def step(self) -> None:
        tracker, now = self._tracker, self._tracker.clock()
        if tracker.live.version == self._version and now < self._next:
            return
        waiting = [(at, episode) for episode in tracker.ledger.episodes.all() if (at := self._due_at(episode))]
        ids = {episode.id for _, episode in waiting}
        self._put_off = {number: why for number, why in self._put_off.items() if number in ids}
        self._skips = Counter({number: count for number, count in self._skips.items() if number in ids})
        self._version, self._next = tracker.live.version, min((at for at, _ in waiting), default=now + _RETRY)
        if (due := [episode for at, episode in waiting if at <= now]) and not tracker.ledger.last.failed:
            self._settle(due, apply(tracker, _OPTIONS, corrections=due))

    def _settle(self, episodes: list[Episode], outcome: Outcome) -> None:
        tracker, about = self._tracker, {"target": self._tracker.setup.name}
        causes = {left.key: left.reason for left in outcome.left_alone}
        causes |= {found.key: done.error for done in outcome.operations if done.error for found in done.findings}
        fought, events = [], []
        for episode in episodes:
            key = show_key(tracker.setup.layout.style, episode.key)
            current = tracker.ledger.episodes.of(episode.key.resource).get(episode.key.attribute)
            cause = causes.get(key) or outcome.error or "it cannot be written"
            self._skips[episode.id] += cause == CHANGED
            if current is None:
                log.info("corrected %s", key, extra=about | {"event": "corrected", "key": key})
            elif cause == STILL_DIFFERS or self._skips[episode.id] >= _MOST_SKIPS:
                log.warning("%s has another writer, and is no longer corrected", key, extra=about)
                fought.append(replace(current, returns=current.returns + 1))
                found = current.difference
                events.append(AuditEvent(tracker.clock(), "drift.returned", None, [key], found.kind, found.severity))
            elif cause != CHANGED:
                if self._put_off.get(episode.id, (0, ""))[1] != cause:
                    log.warning("cannot correct %s: %s", key, cause, extra=about)
                self._put_off[episode.id] = tracker.clock() + _RETRY, cause
        for run in outcome.triggers:
            if run.error:
                log.error("the trigger %s is still owed: %s", run.name, run.error, extra=about)
        if fought:
            tracker.amend(fought, "correct", events)
