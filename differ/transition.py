"""Open, update, hold and close the episodes of one resource, so that they match how it differs now."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from driftline.differ.authorship import (
    EarlierEdits,
    Writers,
    actual_token,
    distinct,
    joint_credit,
    replaces_whole_value,
)
from driftline.differ.episodes import Episodes
from driftline.differ.holds import Held
from driftline.differ.pending import Differences
from driftline.differ.step import Step
from driftline.schemas.actors import Credit
from driftline.schemas.history import Difference, Episode, Resolution
from driftline.schemas.keys import Key, KeyPath, prefixes

# File times come from a clock that lags by up to a scheduler tick.
_CLOCK_TICK = 10_000


class Transition:
    def __init__(
        self,
        resource: KeyPath,
        found: Differences,
        held: Mapping[KeyPath, Held],
        episodes: Episodes,
        step: Step,
        resolution_of: Callable[[Key], Resolution],
    ) -> None:
        """`resolution_of` says how an episode has ended whose key no longer differs."""
        self._resource, self._found, self._episodes, self._step = resource, found, episodes, step
        self._resolution_of = resolution_of
        self._credits, self._layout = step.options.credits, step.options.classifier.layout
        self._known = dict(episodes.of(resource))
        self._held = dict(held)
        #: What is held of the resource afterwards.
        self.still_held: dict[KeyPath, Held] = {}
        settlement = step.options.settlement
        self._carried = settlement.carried.get(resource, ()) if settlement else ()
        self._is_adopted = settlement is not None and resource in settlement.adopted
        if settlement and self._is_adopted:
            for attribute, each in held.items():
                others = tuple(writer for writer in each.writers if writer.change_set != settlement.change_set)
                self._held[attribute] = each._replace(writers=others)

    def run(self, is_unseen: Callable[[Key, Episode | None], bool]) -> Iterator[Episode]:
        """Yield each episode that opens, changes or closes. A key that `is_unseen` stays as it is."""
        if self._is_adopted:
            yield from self._follow_moved_edits()
        for attribute in sorted(self._known.keys() | self._found.keys() | self._held.keys()):
            key = Key(self._resource, attribute)
            if not is_unseen(key, self._known.get(attribute)):
                yield from self._advance(key)
            elif attribute in self._held:
                self.still_held[attribute] = self._held[attribute]

    def _follow_moved_edits(self) -> Iterator[Episode]:
        """Let an episode go on at the key to which an adopted change has shifted it, with its age and its writer."""
        free = defaultdict(list)
        for attribute, new in sorted(self._found.items()):
            if attribute not in self._known:
                free[new.record_token, new.actual_token].append(attribute)
        for attribute, episode in sorted(self._known.items(), reverse=True):
            places = free[episode.difference.record_token, episode.difference.actual_token]
            if places and attribute in self._held and attribute not in self._found:
                moved = self._episodes.rekey(episode, Key(self._resource, places.pop()))
                self._known[moved.key.attribute] = moved
                self._held[moved.key.attribute] = Held(self._found[moved.key.attribute], (_credit_of(moved),), True)
                del self._known[attribute], self._held[attribute]
                yield moved

    def _advance(self, key: Key) -> Iterator[Episode]:
        episode, difference = self._known.get(key.attribute), self._found.get(key.attribute)
        held = self._held.get(key.attribute)
        is_pending = difference is not None and difference.kind == "pending"
        if episode and (episode.is_drift == is_pending or not (episode.is_drift or difference)):
            yield self._end(episode, held)
            episode = None
        if difference and is_pending:
            yield from self._update(episode, difference) if episode else [self._begin(key, difference, Credit())]
            return
        if not (episode or difference):
            return

        writers, is_waiting = self._writers(key, episode, difference, held)
        is_running = any(self._credits.is_awaited(writer.change_set) for writer in writers)
        if is_running and not (difference and difference.immutable):
            self.still_held[key.attribute] = Held(difference, writers, is_waiting)
            if is_waiting:
                return
        if episode and difference:
            yield from self._carry_on(episode, difference, writers, held)
        elif episode:
            yield self._end(episode, held)
        elif difference:
            yield self._begin(key, difference, joint_credit(writers))

    def _writers(
        self, key: Key, episode: Episode | None, difference: Difference | None, held: Held | None
    ) -> tuple[Writers, bool]:
        """Whose edits a key holds now, and whether the latest of them was expected."""
        earlier = held.writers if held else (_credit_of(episode),) if episode else ()
        if not self._has_changed(key, episode, difference, held):
            if episode:
                return earlier, bool(held and held.is_waiting)
            if held:
                return distinct((*self._carried, *earlier)), held.is_waiting
            # The record has moved under it. If an adopted change did that, it is an earlier edit in a new place.
            if difference and self._step.options.settlement:
                return distinct((*self._carried, *self._earlier_edits.writers_of(key.attribute, difference))), True
            return (), False
        if difference is None:
            # An episode that an expected act has taken away waits, because its edit may turn up elsewhere.
            may_return = bool(self._found) or not self._step.actual[self._resource].after
            if may_return and self._credits.is_expected(key):
                return distinct((*earlier, self._credits.attribute(key))), True
            return (), False
        writer = self._credits.attribute(key)
        is_expected = self._credits.is_awaited(writer.change_set)
        earlier = self._earlier_edits.writers_of(key.attribute, difference)
        if episode and not is_expected and replaces_whole_value(key.attribute, episode.difference, difference):
            return (Credit(writer.change_set, joint_credit((*earlier, writer)).changed_by),), False
        return distinct((*earlier, writer)), is_expected

    def _has_changed(self, key: Key, episode: Episode | None, difference: Difference | None, held: Held | None) -> bool:
        """Whether this observation has found another actual value at a key."""
        if self._resource not in self._step.actual or self._step.old_record is None:
            return False
        if held and not key.attribute:
            return True  # The token of a new file does not cover its mode and its owner.
        last = held.difference if held else episode.difference if episode else None
        return actual_token(last) != actual_token(difference)

    @cached_property
    def _earlier_edits(self) -> EarlierEdits:
        earlier = {
            attribute: Held(episode.difference, (_credit_of(episode),), is_waiting=False)
            for attribute, episode in self._known.items()
            if episode.is_drift
        }
        for attribute, held in self._held.items():
            is_taken_away = held.difference is None and attribute in earlier
            earlier[attribute] = held._replace(difference=earlier[attribute].difference) if is_taken_away else held
        return EarlierEdits(earlier, self._found, self._layout.is_tree)

    def _carry_on(
        self, episode: Episode, difference: Difference, writers: Writers, held: Held | None
    ) -> Iterator[Episode]:
        """Drift stays drift, also if an expected act has rewritten it."""
        credit = joint_credit(writers)
        credited = replace(episode, change_set=credit.change_set, changed_by=credit.changed_by)
        if self._is_adopted and held and held.is_waiting:
            # Both sides have moved alike, so it is the same drift, and an acknowledgement of it still holds.
            yield self._episodes.keep(replace(credited, difference=difference))
        elif episode.difference.actual_token != difference.actual_token:
            if held or self._resource in self._step.actual:
                self._step.edited.add(episode.id)
            yield self._episodes.update(credited, difference)
        elif self._is_adopted:
            yield self._episodes.update(credited, difference)
        else:
            yield from self._update(episode, difference)

    def _update(self, episode: Episode, difference: Difference) -> Iterator[Episode]:
        if episode.difference != difference:
            yield self._episodes.update(episode, difference)

    def _end(self, episode: Episode, held: Held | None) -> Episode:
        resolution = self._resolution_of(episode.key)
        if resolution == "reverted":
            self._credits.attribute(episode.key)
        elif held and held.is_waiting and held.difference is None and not self._found:
            resolution = "reverted"
        return self._episodes.end(episode, self._step.now, resolution, episode.key in self._step.options.corrected)

    def _begin(self, key: Key, difference: Difference, credit: Credit) -> Episode:
        born_after, changed_at = (None, None) if difference.kind == "pending" else self._birth(key)
        window = self._step.options.return_window
        return self._episodes.begin(key, difference, self._step.now, born_after, changed_at, window, credit)

    def _birth(self, key: Key) -> tuple[int | None, int | None]:
        """When a key was last known to be clean, and when the source says that it changed."""
        step = self._step
        born_after = step.old_coverage.last_seen(self._layout.place(key))
        changed_at = step.options.classifier.lookups.change_time(key)
        is_recent = born_after is not None and changed_at is not None and changed_at >= born_after - _CLOCK_TICK
        changed = key.resource in step.actual and (not step.options.revised or is_recent or self._was_read(key))
        if changed or key.attribute in self._known:
            return born_after, changed_at
        # New rules, or a record that became readable, brought it to light: it was never known to be clean.
        return None, changed_at

    def _was_read(self, key: Key) -> bool:
        """Whether the history holds a key already. One that was ignored is new to it, but not to the disk."""
        before = self._step.actual[key.resource].before
        if self._layout.whole_resources:
            return bool(before)
        return any(each in before for each in prefixes(key.attribute))


def _credit_of(episode: Episode) -> Credit:
    return Credit(episode.change_set, episode.changed_by)
