"""The source of the layouts whose actual state is a document: read from a file, printed by a command, or ingested."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from driftline.collector import baseline
from driftline.collector.fetch import Fetched, read_path, unpack
from driftline.collector.inputs import Input
from driftline.collector.source import Request, Setup, Source, SourceInfo
from driftline.schemas.errors import DriftlineError, ParseError, Unreadable
from driftline.schemas.observation import Reading, Sides
from driftline.schemas.results import silence
from driftline.schemas.times import iso, parse_time
from driftline.schemas.values import Node
from driftline.system.clock import now
from driftline.system.commands import Command, run_command

T = TypeVar("T")


class Text(NamedTuple):
    name: str
    text: str

    def parse(self, parser: Callable[[str], T]) -> T:
        try:
            return parser(self.text)
        except ParseError as error:
            raise Unreadable(str(error.in_file(self.name))) from None


class Feed(NamedTuple):
    """What one input says."""

    actual: Reading
    #: For an input that holds its own record.
    record: Reading | None = None
    time: int | None = None
    notes: Sequence[str] = ()
    not_audited: Sequence[str] = ()


class Prior(NamedTuple):
    """What an input is read against."""

    request: Request
    sides: Sides


class FeedSource(Source):
    """An input that cannot be trusted makes the target blind. It never opens or closes anything."""

    #: Whether an input may hold its own record.
    brings_record = False

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        target = setup.target
        self.file = None if target.actual is None else Input(target.actual, lambda: None)
        path = target.record or setup.state.baseline(setup.name)
        self._record_file = Input(path, lambda: self._load_record(path))
        self.inputs.insert(0, self._record_file)
        self._has_record = False
        self._captured: list[Fetched] | None = None

    @abstractmethod
    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        """Raises Unreadable."""

    @abstractmethod
    def _parse_record(self, texts: list[Text]) -> Reading: ...

    def _fit_record(self, record: Reading, actual: Reading, known: Sides) -> Reading:
        """The record's reading, once the actual state is known."""
        return record

    def _explains_failure(self, feed: Feed) -> bool:
        """Whether the output of a command that failed itself says which part is blind."""
        return False

    def _load_record(self, path: str) -> Reading:
        target = self.setup.target
        self._has_record = target.record is not None or os.path.lexists(path)
        if target.record is None:
            return baseline.load(path, self.layout) if self._has_record or not self.brings_record else Reading()
        record = self._parse_record(self._texts(read_path(path, target.max_output_mb)))
        if not record.resources:
            raise DriftlineError(f"{path}: the record declares nothing, so nothing can be compared")
        return record

    def _texts(self, parts: list[Fetched]) -> list[Text]:
        limit = self.setup.target.max_output_mb
        return [Text(part.name, unpack(part, limit)) for part in parts]

    def _fetch(self, request: Request) -> list[Fetched] | None:
        target, captured, self._captured = self.setup.target, self._captured, None
        if request.data is not None:
            return [Fetched("the input", request.data)]
        if captured or not request.everything:
            return captured
        if self.file is not None:
            self.file.reload()
            return read_path(self.file.path, target.max_output_mb)
        if target.command:
            command = Command.of(target, target.command)
            output, failure = run_command(command, request.progress)
            return [Fetched(f"the output of {command.program}", output, failure=failure)]
        if not self.setup.stores:
            raise DriftlineError("it is fed by `driftline ingest`, so there is nothing to read: see `driftline status`")
        return None

    def _feed(self, parts: list[Fetched], prior: Prior) -> Feed:
        failure = parts[0].failure
        try:
            feed = self._parse(self._texts(parts), prior)
        except Unreadable as error:
            raise Unreadable(failure or str(error)) from None
        if failure and not self._explains_failure(feed):
            raise Unreadable(failure)
        feed.actual.files_read = len(parts)
        return feed

    def _read(self, request: Request, known: Sides) -> tuple[Reading, Reading]:
        self.warning = None
        record = (self._record_file.reload() if self._record_file.changed() is not None else None) or Reading()
        if self._record_file.error and not known.record:
            return Reading(), Reading()
        feed = Feed(Reading())
        try:
            if parts := self._fetch(request):
                prior = Prior(request, Sides(record.resources if record.scopes else known.record, known.actual))
                feed = self._if_newer(self._feed(parts, prior), parts)
            elif self.info.heard_at is None:
                raise Unreadable("nothing has been ingested yet")
            if cause := self.silence():
                raise Unreadable(cause)
        except Unreadable as error:
            self.warning, feed = None, Feed(Reading(scopes=[()], blind={(): str(error)}))
        return feed.record or self._fit_record(record, feed.actual, known), feed.actual

    def _if_newer(self, feed: Feed, parts: list[Fetched]) -> Feed:
        last = self.info.source_time
        if feed.time is not None and last is not None and feed.time <= last:
            self.warning = f"the input of {iso(feed.time)} is not newer than the last, of {iso(last)}: nothing changed"
            return Feed(Reading())
        heard_at = max(part.changed_at or now() for part in parts)
        if silence(self.setup.target.stale_after, heard_at, now()) is None:
            self.info = SourceInfo(
                feed.time or last, heard_at, "\n".join(feed.notes) or None, "\n".join(feed.not_audited) or None
            )
        else:
            self.info = self.info._replace(heard_at=heard_at)
        return feed

    def silence(self) -> str | None:
        return silence(self.setup.target.stale_after, self.info.heard_at, now())

    def _read_all(self, request: Request) -> Reading:
        parts = self._fetch(request)
        if parts is None:
            raise DriftlineError("it is fed by `driftline ingest`: take its baseline with `ingest --baseline`")
        self._has_record = True
        actual = self._feed(parts, Prior(request, Sides({}, {}))).actual
        self._captured, self.info = parts, SourceInfo()  # The cycle that follows judges this very input.
        return actual


def own_time(node: Node) -> int | None:
    try:
        return parse_time(node, 0) if isinstance(node, str) and node[:4].isdigit() else None
    except ParseError:
        return None


def only(texts: list[Text]) -> Text:
    """For layouts whose input is one document. In a folder, that is the one whose name sorts last."""
    return texts[-1]
