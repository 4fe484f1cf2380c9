"""A record in another tool's own form, such as manifests, an earlier state or declared rows."""

from collections.abc import Callable, Sequence

from driftline.collector.feeds.command import CommandTransport
from driftline.collector.feeds.file import read_path
from driftline.collector.feeds.transport import Fetched
from driftline.collector.records.base import OneFileRecord, Record, RecordReading
from driftline.collector.setup import Setup
from driftline.collector.tree.reader import Accept
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import KeyPath
from driftline.schemas.observation import Reading
from driftline.schemas.traits import RecordTraits
from driftline.system.commands import Command


class DocumentRecord(OneFileRecord):
    def __init__(
        self, setup: Setup, path: str, traits: RecordTraits, parse: Callable[[list[Fetched]], Reading]
    ) -> None:
        super().__init__(setup, path)
        self._traits = traits
        self._parse = parse

    @property
    def traits(self) -> RecordTraits:
        return self._traits

    def _load(self) -> Reading:
        return self._refuse_empty(self._parse(read_path(self.path, self.setup.target.max_output_mb)))


class RenderedRecord(Record):
    """A record that a command prints at each full read. If that fails, the last good one stays in force."""

    def __init__(self, setup: Setup, traits: RecordTraits, parse: Callable[[list[Fetched]], Reading]) -> None:
        command = Command.of(setup.target, setup.target.record_command)
        super().__init__(setup, f"the output of {command.program}")
        self._traits, self._parse = traits, parse
        self.transport = CommandTransport(command, setup.target.every)
        self._is_rendered = False
        self._error: str | None = None

    @property
    def traits(self) -> RecordTraits:
        return self._traits

    def read(self, paths: Sequence[KeyPath], accept: Accept | None) -> RecordReading:
        if self._is_rendered and () not in paths:
            return RecordReading(Reading(), self._error)
        reading, self._error, self._is_rendered = Reading(), None, True
        try:
            fetched = self.transport.fetch(None)
            if failure := fetched[0].failure:
                raise DriftlineError(failure)
            reading = self._refuse_empty(self._parse(fetched))
        except DriftlineError as error:
            self._error = f"the record cannot be rendered: {error}"
        return RecordReading(reading, self._error)
