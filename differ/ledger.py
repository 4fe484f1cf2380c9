"""One target's state, advanced by observations. Only the resources that changed are compared."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from driftline.differ.companions import has_companions
from driftline.differ.compare.classifier import SideView
from driftline.differ.compare.files import no_longer_parses
from driftline.differ.coverage import Coverage
from driftline.differ.episodes import Episodes
from driftline.differ.handover import hand_over
from driftline.differ.holds import Held, Settlement
from driftline.differ.pending import Differences, PendingChanges
from driftline.differ.record_versions import next_version
from driftline.differ.side_state import SideState
from driftline.differ.step import CompareOptions, Step
from driftline.differ.transition import Transition
from driftline.schemas.actors import Credit
from driftline.schemas.history import (
    Change,
    Commit,
    Episode,
    Resolution,
    ResumeState,
    Snapshot,
    SnapshotCause,
)
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, TYPE, Key, KeyPath, prefixes
from driftline.schemas.observation import Observation, Sides
from driftline.schemas.traits import LayoutTraits
from driftline.schemas.values import Items


class Ledger:
    def __init__(self, layout: LayoutTraits, resumed: ResumeState) -> None:
        self.layout = layout
        self.record = SideState(layout, resumed.record)
        self.actual = SideState(layout, resumed.actual)
        self.episodes = Episodes(resumed)
        self.coverage = Coverage(layout, resumed.looked, resumed.status.blindness)
        self.version = resumed.version
        self.last = resumed.status.last or Snapshot(taken_at=0, trigger="scan")
        self.pending = PendingChanges(resumed.applied)
        #: What running acts have changed. It is not stored, so after a restart it is drift.
        self.held: dict[KeyPath, dict[KeyPath, Held]] = {}

    @property
    def sides(self) -> Sides:
        return Sides(self.record.resources, self.actual.resources)

    def advance(self, observation: Observation, snapshot: Snapshot, options: CompareOptions) -> Commit:
        """Absorb an observation. The snapshot comes back with its counts, and never earlier than the last one."""
        now = max(snapshot.taken_at, self.last.taken_at + 1)
        record, actual = self.record.absorb(observation.record), self.actual.absorb(observation.actual)
        blindness = self.coverage.changes("record", observation.record, now)
        blindness += self.coverage.changes("actual", observation.actual, now)
        old_record = ChainMap({r: change.before for r, change in record.items()}, self.record.resources)
        step = Step(
            options, now, record, actual, old_record if self.version else None, self.coverage, set(), observation.actual
        )
        if blindness:
            self.coverage = self.coverage.after(blindness)

        scopes = [spot.scope for spot in blindness if spot.ended_at]
        if options.revised:
            scopes.append(())
        if not self.layout.whole_resources:
            scopes += (resource for resource in record if len(resource) < 2)  # These may hold a null over others.
        moved = [episode for old, new in step.reading.moved.items() for episode in self.episodes.move(old, new)]
        if self.version is not None:
            options.credits.note_changes(actual)
        if options.settlement:
            moved += self._follow_renames(options.settlement)
        due = {
            *record,
            *actual,
            *step.reading.audited,
            *(observation.actual.verdicts.keys() & self.episodes.open.keys()),
        }
        due |= {*self._reached_by(scopes), *(self.pending.mark_all() if options.applied else ())}
        if options.settlement:
            due |= self.held.keys()
        due = set(filter(self._may_differ, due))
        if any(map(has_companions, due)):  # Whether one of them can be restored depends on the others.
            due.update(filter(has_companions, self.episodes.open))
        handed_over = list(self._hand_over(step)) if options.revised else []
        reconciled = [episode for resource in sorted(due) for episode in self._reconcile(resource, step)]
        episodes = list({episode.id: episode for episode in (*moved, *handed_over, *reconciled)}.values())

        self.coverage.note(observation.actual.scopes, min(observation.looked_at, now))
        if snapshot.complete_from is not None:
            snapshot = replace(snapshot, complete_from=min(snapshot.complete_from, now))
            self.coverage.note([()], snapshot.complete_from or now)
            self.episodes.expire_reverts(now - options.return_window)
        blind = {scope for _, scope in self.coverage.blind}
        snapshot = replace(snapshot, taken_at=now, blind_spots=len(blind), failed=bool(snapshot.error) or () in blind)
        self.last = self._counted(snapshot, record, actual)
        is_new_record = bool(record) or (
            self.version is None and () in observation.record.scopes and not snapshot.failed
        )
        if is_new_record:
            self.version = next_version(self.version, record if options.is_stored else {})
        return Commit(
            snapshot=self.last,
            record=record,
            actual=actual,
            version=self.version if is_new_record else None,
            episodes=episodes,
            edited=step.edited,
            handed_over={episode.id for episode in handed_over if episode.closed_at},
            blindness=blindness,
            applied=self.pending.take_unsaved(),
        )

    def _reached_by(self, scopes: Iterable[KeyPath]) -> Iterator[KeyPath]:
        for scope in set(scopes):
            yield from self.record.reached_by(scope)
            yield from self.actual.reached_by(scope)
            if not scope:
                yield from self.episodes.open

    def _follow_renames(self, settlement: Settlement) -> Iterator[Episode]:
        """Let the episodes of a file that an expected act has renamed go on under its new name."""
        for old, new in settlement.renamed.items():
            if episodes := self.episodes.move(old, new):
                self.held.pop(old, None)
                self.held[new] = {
                    episode.key.attribute: Held(None, (Credit(episode.change_set, episode.changed_by),), True)
                    for episode in episodes
                }
                yield from episodes

    def _may_differ(self, resource: KeyPath) -> bool:
        if resource in self.episodes.open or resource in self.held or resource in self.pending:
            return True
        record, actual = self.record.resources.get(resource), self.actual.resources.get(resource)
        return record is not actual and record != actual

    def _hand_over(self, step: Step) -> Iterator[Episode]:
        classifier = step.options.classifier
        for whole in [episode for episode in self.episodes.all() if episode.key.attribute == CONTENT]:
            resource = whole.key.resource
            if step.old_record is None or self.coverage.hides(whole.key):
                continue
            earlier = step.actual[resource].before if resource in step.actual else self.sides.actual.get(resource, {})
            differences = classifier.differences(resource, _without_empty(step.old_record, resource), earlier)
            if classifier.rules.was_text(resource):
                yield from hand_over(whole, differences, self.episodes, self.pending, step.now)

    def _reconcile(self, resource: KeyPath, step: Step) -> Iterator[Episode]:
        classifier = step.options.classifier
        actual = self.actual.resources.get(resource, {})
        found: Differences = classifier.differences(resource, self.record.resources, actual)
        # How the record as it is now differs from the actual state as it was.
        before_actual_moved: Differences | None = None
        if step.old_record is not None and self._record_moved(resource, step):
            earlier = step.actual[resource].before if resource in step.actual else actual
            if classifier.partial and not step.old_record.get(resource):
                earlier = actual  # It was not read while it was undeclared.
            before_actual_moved = classifier.differences(resource, self.record.resources, earlier)
            if not step.options.applied and self.layout.sees_record_move:
                under_old = classifier.differences(resource, _without_empty(step.old_record, resource), earlier)
                self.pending.record_moved(resource, under_old, before_actual_moved)
        if resource in step.reading.verdicts:
            self.pending.overrule(
                resource, found, lambda key: (said := classifier.lookups.verdict(key)) and said.is_pending
            )
        seen = found
        found = self.pending.mark_pending(
            resource, seen, lambda k: self.coverage.hides(k) or _superseded(k.attribute, seen)
        )

        def is_unseen(key: Key, episode: Episode | None) -> bool:
            is_hidden = self.coverage.hides(key) and resource not in step.reading.audited
            return is_hidden or bool(episode and self._is_obscured(episode, found, step))

        def resolution_of(key: Key) -> Resolution:
            return self._resolution(key, found, before_actual_moved, step)

        transition = Transition(resource, found, self.held.pop(resource, {}), self.episodes, step, resolution_of)
        yield from transition.run(is_unseen)
        if transition.still_held:
            self.held[resource] = transition.still_held

    def _is_obscured(self, episode: Episode, found: Differences, step: Step) -> bool:
        """A field that someone wants kept stays open while its file does not parse, or a typo would unprotect it."""
        resource, attribute = episode.key
        if not (episode.returns or episode.is_acknowledged(step.now)) or attribute in ((), *FILE_ATTRIBUTES):
            return False
        if attribute in found or CONTENT not in found:
            return False
        record, actual = (side.get(resource, {}) for side in self.sides)
        return no_longer_parses(resource, record, actual, step.options.classifier.lookups)

    def _record_moved(self, resource: KeyPath, step: Step) -> bool:
        if self.layout.whole_resources:
            return resource in step.record
        return any(prefix in step.record for prefix in prefixes(resource))

    def _resolution(
        self, key: Key, found: Differences, before_actual_moved: Differences | None, step: Step
    ) -> Resolution:
        resource, attribute = key
        if not step.options.classifier.compares(key, self.record.resources) or _superseded(attribute, found):
            return "unmanaged"
        if before_actual_moved is not None and (attribute not in before_actual_moved or resource not in step.actual):
            return "adopted"
        return "reverted" if resource in step.actual else "unmanaged"

    def _counted(self, snapshot: Snapshot, record: dict[KeyPath, Change], actual: dict[KeyPath, Change]) -> Snapshot:
        union = self.last.union_items
        for resource in record | actual:
            declared, present = self.record.resources.get(resource, {}), self.actual.resources.get(resource, {})
            was_declared = record[resource].before if resource in record else declared
            was_present = actual[resource].before if resource in actual else present
            union += _united(declared, present) - _united(was_declared, was_present)
        return replace(
            snapshot,
            record_items=self.last.record_items + _growth(record),
            actual_items=self.last.actual_items + _growth(actual),
            union_items=union,
        )

    def amend(self, episodes: Sequence[Episode], trigger: SnapshotCause, now: int) -> Commit:
        """Replace open episodes, without a look at the source."""
        unread = replace(self.last, complete_from=None, duration=0.0, files_read=0, missed_changes=0)
        self.last = replace(unread, taken_at=max(now, self.last.taken_at + 1), trigger=trigger)
        return Commit(snapshot=self.last, episodes=list(map(self.episodes.keep, episodes)))

    def retire(self, now: int) -> Commit:
        """End all that is open, because the target is no longer watched."""
        now = max(now, self.last.taken_at + 1)
        episodes = list(self.episodes.all())
        sizes = {name: getattr(self.last, name) for name in ("record_items", "actual_items", "union_items")}
        self.last = Snapshot(taken_at=now, trigger="retire", **sizes)
        return Commit(
            snapshot=self.last,
            episodes=[self.episodes.end(episode, now, "unmanaged") for episode in episodes],
            blindness=[replace(spot, ended_at=now) for spot in self.coverage.blind.values()],
        )


def _without_empty(record: SideView, resource: KeyPath) -> SideView:
    """The old record as the classifier needs it: this resource and those above it, where they existed."""
    return {path: items for path in prefixes(resource) if (items := record.get(path))}


def _superseded(attribute: KeyPath, found: Differences) -> bool:
    """Whether a wider finding has taken a key's place: the file is gone, or no longer parses."""
    if any(prefix in found for prefix in prefixes(attribute) if prefix != attribute) or (attribute and TYPE in found):
        return True
    content = found.get(CONTENT)
    return bool(attribute) and attribute not in FILE_ATTRIBUTES and content is not None and content.severity != "info"


def _united(record: Items, actual: Items) -> int:
    return len(record or actual) if record is actual or not (record and actual) else len(record | actual)


def _growth(changes: dict[KeyPath, Change]) -> int:
    return sum(len(change.after) - len(change.before) for change in changes.values())
