"""One target's state, advanced by observations. Only the resources that changed are compared."""

from collections import ChainMap
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from driftline.differ.companions import has_companions
from driftline.differ.compare.classifier import Classifier, SideView
from driftline.differ.compare.files import no_longer_parses
from driftline.differ.coverage import Coverage
from driftline.differ.episodes import Episodes
from driftline.differ.handover import hand_over
from driftline.differ.holds import Credits, Held, mixes_with_drift, sums_up_edits
from driftline.differ.pending import Differences, PendingChanges
from driftline.differ.record_versions import next_version
from driftline.differ.side_state import SideState
from driftline.schemas.actors import Credit
from driftline.schemas.history import (
    Change,
    Commit,
    Difference,
    Episode,
    Resolution,
    ResumeState,
    Snapshot,
    Trigger,
)
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, TYPE, Key, KeyPath, prefixes
from driftline.schemas.observation import Observation, Reading, Sides
from driftline.schemas.traits import LayoutTraits
from driftline.schemas.values import Items

# File times come from a clock that lags by up to a scheduler tick.
_CLOCK_TICK = 10_000


class CompareOptions(NamedTuple):
    """How one observation is judged."""

    classifier: Classifier
    return_window: int
    credits: Credits
    #: The rules or the defaults may be new, so every resource is compared again.
    revised: bool = False
    #: A deploy has just finished: the whole record counts as applied.
    applied: bool = False
    #: The keys that the daemon has just written.
    corrected: Container[Key] = ()
    #: Whether the commit is stored. Otherwise no one will ask for the record's hash.
    is_stored: bool = True


class _Step(NamedTuple):
    options: CompareOptions
    now: int
    record: dict[KeyPath, Change]
    actual: dict[KeyPath, Change]
    #: None before the first record.
    old_record: SideView | None
    old_coverage: Coverage
    #: Gathers the ids of the open episodes whose actual value has changed.
    edited: set[int]
    #: What the source has said of the actual state.
    reading: Reading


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
        #: They are not stored, so after a restart they are drift.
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
        step = _Step(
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
        due = {
            *record,
            *actual,
            *step.reading.audited,
            *(observation.actual.verdicts.keys() & self.episodes.open.keys()),
        }
        due |= {*self._reached_by(scopes), *(self.pending.mark_all() if options.applied else ())}
        due |= set(self._no_longer_awaited(options.credits))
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
            self.episodes.forget_reverts(now - options.return_window)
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

    def _no_longer_awaited(self, credits: Credits) -> Iterator[KeyPath]:
        for resource, held in self.held.items():
            if not all(credits.is_awaited(each.credit.change_set) for each in held.values()):
                yield resource

    def _may_differ(self, resource: KeyPath) -> bool:
        if resource in self.episodes.open or resource in self.held or resource in self.pending:
            return True
        record, actual = self.record.resources.get(resource), self.actual.resources.get(resource)
        return record is not actual and record != actual

    def _hand_over(self, step: _Step) -> Iterator[Episode]:
        classifier = step.options.classifier
        for whole in [episode for episode in self.episodes.all() if episode.key.attribute == CONTENT]:
            resource = whole.key.resource
            if step.old_record is None or self.coverage.hides(whole.key):
                continue
            earlier = step.actual[resource].before if resource in step.actual else self.sides.actual.get(resource, {})
            differences = classifier.differences(resource, _without_empty(step.old_record, resource), earlier)
            if classifier.rules.was_text(resource):
                yield from hand_over(whole, differences, self.episodes, self.pending, step.now)

    def _reconcile(self, resource: KeyPath, step: _Step) -> Iterator[Episode]:
        classifier = step.options.classifier
        actual = self.actual.resources.get(resource, {})
        found: Differences = classifier.differences(resource, self.record.resources, actual)
        known = dict(self.episodes.of(resource))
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

        held = self.held.pop(resource, {})
        for attribute in sorted(known.keys() | found.keys()):
            key, episode, difference = Key(resource, attribute), known.get(attribute), found.get(attribute)
            is_hidden = self.coverage.hides(key) and resource not in step.reading.audited
            if is_hidden or (episode and self._is_obscured(episode, found, step)):
                continue
            if episode and difference and episode.is_drift == (difference.kind != "pending"):
                is_edited = episode.difference.actual_token != difference.actual_token and resource in step.actual
                if is_edited and episode.is_drift:
                    episode = self._edited(episode, step)
                if episode.difference != difference:
                    yield self.episodes.update(episode, difference)
                continue
            if episode:
                resolution = self._resolution(episode, found, before_actual_moved, step)
                yield self.episodes.end(episode, step.now, resolution, key in step.options.corrected)
                if resolution == "reverted":
                    step.options.credits.credit(key)
            if difference:
                yield from self._begin(key, difference, known, held.get(attribute), step)

    def _edited(self, episode: Episode, step: _Step) -> Episode:
        """An open episode whose actual value has changed. Drift stays drift, also if an expected act rewrites it."""
        credit = step.options.credits.credit(episode.key)
        if not step.options.credits.is_awaited(credit.change_set):
            step.edited.add(episode.id)
        if sums_up_edits(episode.key.attribute) and credit.change_set != episode.change_set:
            credit = Credit()
        return replace(episode, change_set=credit.change_set, changed_by=credit.changed_by)

    def _begin(
        self, key: Key, difference: Difference, known: Mapping[KeyPath, Episode], held: Held | None, step: _Step
    ) -> Iterator[Episode]:
        """Open an episode for a new difference, or hold that back while the expected act that made it runs."""
        credits, is_pending = step.options.credits, difference.kind == "pending"
        credit = Credit() if is_pending else self._credit(key, difference, held, step)
        if mixes_with_drift(key.attribute, difference, known.values()):
            credit = credit if all(e.change_set == credit.change_set for e in known.values()) else Credit()
        elif credits.is_awaited(credit.change_set) and not difference.immutable:
            self.held.setdefault(key.resource, {})[key.attribute] = Held(difference, credit)
            return
        born_after, changed_at = self._birth(key, is_pending, known.get(key.attribute), step)
        yield self.episodes.begin(key, difference, step.now, born_after, changed_at, step.options.return_window, credit)

    def _credit(self, key: Key, difference: Difference, held: Held | None, step: _Step) -> Credit:
        credits, is_changed = step.options.credits, key.resource in step.actual
        if held and held.difference.actual_token == difference.actual_token and (key.attribute or not is_changed):
            return held.credit
        if not is_changed or step.old_record is None:
            return Credit()
        credit = credits.credit(key)
        return (
            Credit() if held and sums_up_edits(key.attribute) and not credits.is_awaited(credit.change_set) else credit
        )

    def _is_obscured(self, episode: Episode, found: Differences, step: _Step) -> bool:
        """A field that someone wants kept stays open while its file does not parse, or a typo would unprotect it."""
        resource, attribute = episode.key
        if not (episode.returns or episode.is_acknowledged(step.now)) or attribute in ((), *FILE_ATTRIBUTES):
            return False
        if attribute in found or CONTENT not in found:
            return False
        record, actual = (side.get(resource, {}) for side in self.sides)
        return no_longer_parses(resource, record, actual, step.options.classifier.lookups)

    def _record_moved(self, resource: KeyPath, step: _Step) -> bool:
        if self.layout.whole_resources:
            return resource in step.record
        return any(prefix in step.record for prefix in prefixes(resource))

    def _birth(self, key: Key, pending: bool, previous: Episode | None, step: _Step) -> tuple[int | None, int | None]:
        """When a key was last known to be clean, and when the source says that it changed."""
        if pending:
            return None, None
        born_after = step.old_coverage.last_seen(self.layout.place(key))
        changed_at = step.options.classifier.lookups.change_time(key)
        is_recent = born_after is not None and changed_at is not None and changed_at >= born_after - _CLOCK_TICK
        changed = key.resource in step.actual and (not step.options.revised or is_recent or self._was_read(key, step))
        if changed or previous:
            return born_after, changed_at
        # New rules, or a record that became readable, brought it to light: it was never known to be clean.
        return None, changed_at

    def _was_read(self, key: Key, step: _Step) -> bool:
        """Whether the history holds a key already. One that was ignored is new to it, but not to the disk."""
        before = step.actual[key.resource].before
        return bool(before) if self.layout.whole_resources else any(each in before for each in prefixes(key.attribute))

    def _resolution(
        self, episode: Episode, found: Differences, before_actual_moved: Differences | None, step: _Step
    ) -> Resolution:
        resource, attribute = episode.key
        if not step.options.classifier.compares(episode.key, self.record.resources) or _superseded(attribute, found):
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

    def amend(self, episodes: Sequence[Episode], trigger: Trigger, now: int) -> Commit:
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
