"""A record in another tool's own form, such as manifests, an earlier state or declared rows."""

from collections.abc import Callable

from driftline.collector.feeds.file import read_path
from driftline.collector.feeds.transport import Fetched
from driftline.collector.records.base import OneFileRecord
from driftline.collector.setup import Setup
from driftline.schemas.observation import Reading, RecordKind


class DocumentRecord(OneFileRecord):
    def __init__(self, setup: Setup, path: str, kind: RecordKind, parse: Callable[[list[Fetched]], Reading]) -> None:
        super().__init__(setup, path)
        self._kind = kind
        self._parse = parse

    @property
    def kind(self) -> RecordKind:
        return self._kind

    def _load(self) -> Reading:
        return self._unless_empty(self._parse(read_path(self.path, self.setup.target.max_output_mb)))
