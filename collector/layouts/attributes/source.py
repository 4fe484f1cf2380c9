"""Observe a tree of attributes."""

from driftline.collector.layouts.tree_source import TreeSource
from driftline.collector.records.attribute_text import AttributeTextRecord
from driftline.collector.records.base import Record
from driftline.collector.records.baseline import TreeBaseline
from driftline.collector.setup import Setup
from driftline.collector.source import Request
from driftline.collector.tree.attribute_reader import AttributesReader
from driftline.schemas.observation import Reading, Sides


class AttributesSource(TreeSource):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, AttributesReader())

    def _open_record(self, setup: Setup) -> Record:
        if setup.target.record is None:
            return TreeBaseline(setup, self.selection)
        return AttributeTextRecord(setup, setup.target.record)

    def _read_actual(self, request: Request, record: Reading, known: Sides) -> Reading:
        return self._actual.read(request.paths, request.accept, request.progress).finished()
