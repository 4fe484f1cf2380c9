"""A golden directory: a record that holds each file as it should be."""

import os
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from driftline.collector.formats.registry import format_for
from driftline.collector.records.base import Place, Record, RecordReading, place_in
from driftline.collector.setup import Setup
from driftline.collector.tree.file_reader import FilesReader
from driftline.collector.tree.reader import Accept
from driftline.collector.tree.selection import Selection
from driftline.collector.tree.stat_cache import walker_for
from driftline.schemas.keys import CONTENT, FILE_ATTRIBUTES, LINK, MODE, TYPE, Key, KeyPath, printable
from driftline.schemas.observation import Reading
from driftline.schemas.traits import Adopter, RecordTraits
from driftline.system.accounts import Accounts
from driftline.system.files import read_below

#: A checkout keeps no owners, so a golden directory says nothing of them, nor of its own root.
_KEPT = (TYPE, MODE, LINK, CONTENT)


class GoldenRecord(Record):
    def __init__(self, setup: Setup, path: str, selection: Selection) -> None:
        super().__init__(setup, path)
        self._walker = walker_for(setup, path, FilesReader(Accounts(), reads_extended=False), selection)
        self.walkers = [self._walker]
        self._error: str | None = None
        self.holds_extended = False

    @property
    def traits(self) -> RecordTraits:
        return RecordTraits(adopter=Adopter.GOLDEN, holds_content=True, has_incidental_modes=True)

    def read(self, paths: Sequence[KeyPath], accept: Accept | None) -> RecordReading:
        found = self._walker.read(paths, accept)
        if () in found.scopes:
            self._error = found.blind.get(())
        if self._error:
            return RecordReading(Reading(), self._error)
        resources = {
            path: {attribute: items[attribute] for attribute in _KEPT if attribute in items}
            for path, items in found.resources.items()
            if path
        }
        return RecordReading(replace(found.finished(), resources=resources), None)

    def can_restore(self, path: KeyPath, stored: str) -> bool:
        return True

    def _candidate_contents(self, path: KeyPath, stored: str, limit: int) -> Iterable[bytes]:
        return [read_below(self.path, path, limit)]

    def locate(self, key: Key) -> Place:
        path = os.path.join(self.path, *key.resource)
        if key.attribute in ((), *FILE_ATTRIBUTES):
            return Place(printable(path))
        return place_in(
            path, lambda text: format_for(key.resource, text, self.setup.rules).line_of(text, key.attribute)
        )
