"""Tell a file system that was unmounted from files that were deleted. Only the second is drift."""

import os
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from driftline.collector.setup import Setup
from driftline.schemas.history import Side
from driftline.schemas.keys import Key, KeyPath, printable, within
from driftline.schemas.observation import Reading
from driftline.schemas.values import Items
from driftline.statedir.writing import store_file
from driftline.system.mounts import mounts_of


class LostMounts:
    """Remembers, on disk, the mounts that one tree was seen on."""

    def __init__(self, setup: Setup, root: str, side: Side) -> None:
        self._setup, self._root = setup, root
        self._file = setup.state.mounts(setup.name, side)
        self._known = self._load()
        #: The paths whose mounts were missing at the last read. Every read includes them, to notice their return.
        self.scopes: list[KeyPath] = []

    def without_lost(self, reading: Reading, record: Mapping[KeyPath, Items]) -> Reading:
        """Mark a reading blind wherever a mount is gone and most of the recorded entries there are gone too."""
        if self.scopes:
            self._known = self._load()
        present = {place for place, _ in mounts_of(self._root)}
        lost = {place for place in self._known - present if self._is_emptied(self._scope(place), record)}
        self._remember(present | lost)
        blind = {self._scope(place): self._blind_reason(place) for place in sorted(lost)}
        self.scopes = list(blind)
        if not blind:
            return reading
        resources = {
            resource: self._outside_lost_mounts(resource, items) for resource, items in reading.resources.items()
        }
        return replace(
            reading,
            scopes=[*reading.scopes, *(scope for scope in blind if scope not in reading.scopes)],
            resources={resource: items for resource, items in resources.items() if items},
            blind=reading.blind | blind,
        )

    def forget(self) -> None:
        """Accept the current mounts as the right ones."""
        self._remember({place for place, _ in mounts_of(self._root)})

    def _blind_reason(self, place: str) -> str:
        return f"{printable(place)} is no longer mounted (if that is meant, delete {printable(self._file)})"

    def _scope(self, place: str) -> KeyPath:
        path = tuple(os.path.relpath(place, os.path.realpath(self._root)).split("/"))
        return () if path[0] in (".", "..") else path

    def _is_emptied(self, scope: KeyPath, record: Mapping[KeyPath, Items]) -> bool:
        """Whether more than half of the entries that the record has directly in a folder are missing."""
        place = self._setup.layout.place
        below = (place(Key(resource, attribute)) for resource, items in record.items() for attribute in items)
        names = {path[len(scope)] for path in below if len(path) > len(scope) and within(path, scope)}
        remaining = sum(os.path.lexists(os.path.join(self._root, *scope, name)) for name in names)
        return remaining < len(names) / 2

    def _outside_lost_mounts(self, resource: KeyPath, items: Items) -> Items:
        place = self._setup.layout.place
        return {
            attribute: value
            for attribute, value in items.items()
            if not any(within(place(Key(resource, attribute)), scope) for scope in self.scopes)
        }

    def _load(self) -> set[str]:
        with suppress(OSError), open(self._file, "rb") as file:
            return set(map(os.fsdecode, filter(None, file.read().split(b"\0"))))
        return set()

    def _remember(self, places: set[str]) -> None:
        if places != self._known and self._setup.texts.persistent:
            store_file(self._file, b"\0".join(map(os.fsencode, sorted(places))))
        self._known = places
