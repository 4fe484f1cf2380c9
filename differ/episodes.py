"""Open, update and close episodes, and recognise drift that comes back."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from driftline.schemas.actors import Writer
from driftline.schemas.history import DelayBasis, Difference, Episode, Resolution, ResumeState
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.reverts import Revert


class Episodes:
    """A target's open episodes, and the recent reverts by which drift is known to have come back."""

    def __init__(self, resumed: ResumeState) -> None:
        self._last_id = resumed.last_episode_id
        self.open: dict[KeyPath, dict[KeyPath, Episode]] = {}
        self._reverts = resumed.reverts
        for episode in resumed.status.episodes:
            self.keep(episode)

    def of(self, resource: KeyPath) -> Mapping[KeyPath, Episode]:
        return self.open.get(resource, {})

    def keep(self, episode: Episode) -> Episode:
        """Make this the open episode at its key."""
        self.open.setdefault(episode.key.resource, {})[episode.key.attribute] = episode
        return episode

    def begin(
        self,
        key: Key,
        difference: Difference,
        now: int,
        born_after: int | None,
        changed_at: int | None,
        return_window: int,
        writer: Writer,
    ) -> Episode:
        """Open an episode. `changed_at` is the source's own change time, if it has one."""
        basis: DelayBasis | None = None
        if born_after is not None:
            born_after = min(born_after, now)
            basis = "last_clean" if changed_at is None else "change_time"
        born_at = now if changed_at is None else min(max(changed_at, born_after or 0), now)
        earlier = self._reverts.pop(key) if difference.kind != "pending" else None
        # After an automatic correction any value counts as a return. Otherwise the daemon would never stop
        # correcting a program that writes a new value each time.
        repeats = earlier and (earlier.corrected or earlier.value_hash == hash(difference.actual_token))
        if earlier and (not repeats or born_at - earlier.closed_at > return_window):
            earlier = None
        self._last_id += 1
        episode = Episode(
            id=self._last_id,
            key=key,
            difference=difference,
            born_after=born_after,
            born_at=born_at,
            detected_at=now,
            delay_basis=basis,
            returned_from=earlier.episode_id if earlier else None,
            returns=earlier.returns + 1 if earlier else 0,
            change_set=writer.change_set,
            changed_by=writer.changed_by,
        )
        return self.keep(episode)

    def split_off(self, whole: Episode, key: Key, difference: Difference) -> Episode:
        """Open an episode for a part of another. It is no new detection, so it has no delay."""
        self._last_id += 1
        return self.keep(
            replace(whole, id=self._last_id, key=key, difference=difference, born_after=None, delay_basis=None)
        )

    def move(self, old: KeyPath, new: KeyPath) -> list[Episode]:
        """Move the open episodes of a resource to its new name."""
        episodes = {} if new in self.open else self.open.pop(old, {})
        return [self.keep(replace(episode, key=Key(new, attribute))) for attribute, episode in episodes.items()]

    def rekey(self, episode: Episode, key: Key) -> Episode:
        """Move an open episode to another key of its resource."""
        del self.open[episode.key.resource][episode.key.attribute]
        return self.keep(replace(episode, key=key))

    def update(self, episode: Episode, difference: Difference) -> Episode:
        if difference.actual_token != episode.difference.actual_token:
            episode = episode.acknowledged(None, None, None)
        return self.keep(replace(episode, difference=difference))

    def end(self, episode: Episode, now: int, resolution: Resolution, corrected: bool = False) -> Episode:
        resource, attribute = episode.key
        del self.open[resource][attribute]
        if not self.open[resource]:
            del self.open[resource]
        closed = replace(episode, closed_at=now, resolution=resolution if episode.is_drift else None)
        if closed.resolution == "reverted":
            closed = replace(closed, corrected=corrected)
            value_hash = hash(closed.difference.actual_token)
            self._reverts.add(closed.key, Revert(closed.id, now, value_hash, closed.returns, corrected))
        return closed

    def forget_reverts(self, keys: Iterable[Key]) -> None:
        """Forget reverts that are being undone, so that the restored drift does not count as a live fix.

        The daemon's own corrections are remembered, so that it does not correct the restored value again.
        """
        for key in keys:
            revert = self._reverts.pop(key)
            if revert and revert.corrected:
                self._reverts.add(key, revert)

    def all(self) -> Iterator[Episode]:
        return (episode for of_resource in self.open.values() for episode in of_resource.values())

    def expire_reverts(self, before: int) -> None:
        self._reverts.drop_older(before)
