"""A record that comes with each input, unless a baseline has been taken."""

import os

from driftline.collector.records.base import Place
from driftline.collector.records.baseline import BaselineRecord
from driftline.schemas.keys import Key
from driftline.schemas.observation import Reading
from driftline.schemas.traits import RecordTraits


class EmbeddedRecord(BaselineRecord):
    @property
    def traits(self) -> RecordTraits:
        return super().traits if os.path.lexists(self.path) else RecordTraits(comes_with_input=True)

    def _load(self) -> Reading:
        return Reading() if self.traits.comes_with_input else super()._load()

    def locate(self, key: Key) -> Place:
        return Place("the input") if self.traits.comes_with_input else super().locate(key)
