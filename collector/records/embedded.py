"""A record that comes with each input, unless a baseline has been taken."""

import os

from driftline.collector.records.base import Place
from driftline.collector.records.baseline import BaselineRecord
from driftline.schemas.keys import Key
from driftline.schemas.observation import Reading, RecordKind


class EmbeddedRecord(BaselineRecord):
    @property
    def kind(self) -> RecordKind:
        return super().kind if os.path.lexists(self.path) else RecordKind.EMBEDDED

    def _load(self) -> Reading:
        return Reading() if self.kind is RecordKind.EMBEDDED else super()._load()

    def locate(self, key: Key) -> Place:
        return Place("the input") if self.kind is RecordKind.EMBEDDED else super().locate(key)
