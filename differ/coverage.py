"""When each place was last read, and which places cannot be read."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from driftline.schemas.history import Blindness, Side
from driftline.schemas.keys import CONTENT, EXTENDED, FILE_ATTRIBUTES, Key, KeyPath, prefixes, within
from driftline.schemas.observation import Reading
from driftline.schemas.traits import LayoutTraits

_SIDES: tuple[Side, ...] = ("record", "actual")
_SEEN_WITHOUT_OPENING = frozenset(FILE_ATTRIBUTES) - {CONTENT, *EXTENDED}


class Coverage:
    def __init__(self, layout: LayoutTraits, read_at: dict[KeyPath, int], blindness: Iterable[Blindness]) -> None:
        self._layout = layout
        self._read_at = read_at
        self.blind = {(spot.side, spot.scope): spot for spot in blindness}

    def blind_scopes(self) -> list[KeyPath]:
        return [scope for _, scope in self.blind]

    def last_seen(self, place: KeyPath) -> int | None:
        """When a place was last read. A scan that was blind there does not count."""
        if spots := list(self._spots_over(place)):
            times = [spot.last_seen for spot in spots if spot.last_seen is not None]
            return min(times) if len(times) == len(spots) else None
        # Both ways find the same scopes. This takes the shorter.
        scopes = (s for s in self._read_at if within(place, s)) if len(self._read_at) < len(place) else prefixes(place)
        return max((self._read_at[scope] for scope in scopes if scope in self._read_at), default=None)

    def hides(self, key: Key) -> bool:
        """Whether a key lies in a blind spot. The mode of a file that cannot be opened does not."""
        spots = list(self._spots_over(self._layout.place(key)))
        if key.attribute in _SEEN_WITHOUT_OPENING and key.resource:
            return any(spot.scope != key.resource for spot in spots)
        return bool(spots)

    def _spots_over(self, place: KeyPath) -> Iterator[Blindness]:
        if self.blind:
            yield from (spot for p in prefixes(place) for side in _SIDES if (spot := self.blind.get((side, p))))

    def changes(self, side: Side, reading: Reading, now: int) -> list[Blindness]:
        """The blind spots that a reading ends, and those that it begins."""
        scopes = set(reading.scopes)
        known = {spot.scope: spot for spot in self.blind.values() if spot.side == side}
        ended = [
            replace(spot, ended_at=now)
            for scope, spot in known.items()
            if reading.blind.get(scope) != spot.reason
            # A read of any part shows that the source as a whole can be read again.
            if not scopes.isdisjoint(prefixes(scope)) or (scopes and not scope)
        ]
        begun = [
            Blindness(side, scope, reason, now, self.last_seen(scope))
            for scope, reason in reading.blind.items()
            if scope not in known or known[scope].reason != reason
        ]
        return ended + begun

    def after(self, changes: Iterable[Blindness]) -> "Coverage":
        """The coverage once blind spots have changed. This one still answers for the time before."""
        spots = self.blind | {(spot.side, spot.scope): spot for spot in changes}
        return Coverage(self._layout, self._read_at, (spot for spot in spots.values() if spot.ended_at is None))

    def note_read(self, scopes: Iterable[KeyPath], looked_at: int) -> None:
        for scope in scopes:
            if not scope:
                self._read_at = {path: time for path, time in self._read_at.items() if time > looked_at}
            self._read_at[scope] = looked_at
