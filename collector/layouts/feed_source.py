"""The base class of sources that read a document: from a file, from a command, or from `driftline ingest`."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from driftline.collector.feeds.command import CommandTransport
from driftline.collector.feeds.file import FileTransport
from driftline.collector.feeds.ingest import IngestTransport
from driftline.collector.feeds.staleness import silence
from driftline.collector.feeds.transport import Fetched, Transport
from driftline.collector.feeds.unpacking import Text, texts_of
from driftline.collector.records.base import Record
from driftline.collector.records.baseline import BaselineRecord
from driftline.collector.records.document import DocumentRecord, RenderedRecord
from driftline.collector.records.embedded import EmbeddedRecord
from driftline.collector.setup import Setup
from driftline.collector.source import Prior, Request, Source
from driftline.collector.watcher import Notify, Watcher
from driftline.schemas.errors import DriftlineError, ParseError, Unreadable
from driftline.schemas.observation import Observation, Reading, Sides, SourceInfo
from driftline.schemas.times import CLOCK_TOLERANCE, iso, parse_time
from driftline.schemas.traits import RecordTraits
from driftline.schemas.values import Node
from driftline.system.clock import now
from driftline.system.commands import Command

_MAX_NAMES_IN_NOTE = 20


class Feed(NamedTuple):
    """One parsed input."""

    actual: Reading
    #: For an input that holds its own record.
    record: Reading | None = None
    time: int | None = None
    notes: Sequence[str] = ()
    not_audited: Sequence[str] = ()
    warning: str | None = None


class FeedSource(Source):
    """Subclasses parse documents. A bad input makes the target blind, and never opens or closes a finding."""

    #: The traits of a record that the target names with `record` or `record_command`.
    written_record = RecordTraits()
    #: What the codec does with bytes that do not decode.
    decoding_errors = "strict"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, self._open_record(setup))
        self._transport = _transport(setup)

    def _open_record(self, setup: Setup) -> Record:
        def parse(fetched: list[Fetched]) -> Reading:
            return self._parse_record(self._texts(fetched))

        if setup.target.record_command:
            return RenderedRecord(setup, self.written_record, parse)
        if setup.target.record is None:
            return EmbeddedRecord(setup) if setup.layout.brings_record else BaselineRecord(setup)
        return DocumentRecord(setup, setup.target.record, self.written_record, parse)

    @abstractmethod
    def _parse(self, texts: list[Text], prior: Prior) -> Feed:
        """Parse an input. Raises Unreadable."""

    @abstractmethod
    def _parse_record(self, texts: list[Text]) -> Reading: ...

    def _parse_baseline(self, texts: list[Text]) -> Feed:
        return self._parse(texts, Prior(now(), Sides({}, {}), {}, SourceInfo()))

    def _fit_record(self, record: Reading, actual: Reading, known: Sides) -> Reading:
        """Adjust the record's reading to the actual state, such as to its spelling of dates."""
        return record

    def _explains_failure(self, feed: Feed) -> bool:
        """Whether the output of a command that failed itself says which part is blind."""
        return False

    def watchers(self, notify: Notify) -> list[Watcher]:
        of_record = self.record.transport.watchers(notify) if isinstance(self.record, RenderedRecord) else []
        return [*self._transport.watchers(notify), *of_record]

    def polled_paths(self) -> list[str]:
        return [*super().polled_paths(), *filter(None, [self.setup.target.actual])]

    def _texts(self, fetched: Sequence[Fetched]) -> list[Text]:
        target = self.setup.target
        texts = texts_of(fetched, target.max_output_mb, self.decoding_errors)
        for text in texts:
            if not (text.text.strip() or target.allow_empty):
                raise Unreadable(f"{text.name} is empty")
        return texts

    def _refuse_empty(self, cause: str) -> None:
        if not self.setup.target.allow_empty:
            raise Unreadable(f"{cause} (if that is meant, set allow_empty)")

    def _fetch(self, request: Request) -> Sequence[Fetched]:
        if request.handed_in or not request.everything:
            return request.handed_in
        return self._transport.fetch(request.progress)

    def _feed(self, fetched: Sequence[Fetched], parse: Callable[[list[Text]], Feed]) -> Feed:
        failure = fetched[0].failure
        try:
            feed = parse(self._texts(fetched))
        except Unreadable as error:
            raise Unreadable(failure or str(error)) from None
        if failure and not self._explains_failure(feed):
            raise Unreadable(failure)
        return feed._replace(actual=replace(feed.actual, files_read=len(fetched)))

    def _observe(self, request: Request, prior: Prior) -> Observation:
        known, info = prior.sides, SourceInfo() if request.is_baseline else prior.info
        record, error = self.record.read(request.paths, None)
        if error and not known.record:
            return Observation(prior.now, info=info, error=error)
        if record.scopes:
            prior = prior._replace(sides=Sides(record.resources, known.actual))
        feed, warning = Feed(Reading()), None
        try:
            if fetched := self._fetch(request):
                latest = _without_future_date(self._feed(fetched, partial(self._parse, prior=prior)))
                if (warning := _why_outdated(latest, info)) is None:
                    feed, info, warning = latest, self._info(latest, fetched, info), latest.warning
            elif info.heard_at is None:
                raise Unreadable("nothing has been ingested yet")
            if cause := silence(self.setup.target.stale_after, info.heard_at, now()):
                raise Unreadable(cause)
        except Unreadable as failure:
            feed, warning = Feed(Reading(scopes=[()], blind={(): str(failure)})), None
        record = feed.record or self._fit_record(record, feed.actual, known)
        return Observation(prior.now, feed.actual, record, info=info, error=error, warning=warning)

    def _info(self, feed: Feed, fetched: Sequence[Fetched], last: SourceInfo) -> SourceInfo:
        heard_at = min(now(), max(part.changed_at or now() for part in fetched))
        if silence(self.setup.target.stale_after, heard_at, now()):
            return last._replace(heard_at=heard_at)
        notes, not_audited = "\n".join(feed.notes), "\n".join(feed.not_audited)
        return SourceInfo(feed.time or last.source_time, heard_at, notes or None, not_audited or None)

    def _capture(self, request: Request) -> tuple[Reading, Request]:
        fetched = self._fetch(request)
        if not fetched:
            raise DriftlineError("it is fed by `driftline ingest`: take its baseline with `ingest --baseline`")
        return self._feed(fetched, self._parse_baseline).actual, request._replace(handed_in=fetched, is_baseline=True)


def _transport(setup: Setup) -> Transport:
    target = setup.target
    if target.actual is not None:
        return FileTransport(target.actual, target.max_output_mb)
    if target.command:
        return CommandTransport(Command.of(target, target.command), target.every)
    return IngestTransport(has_history=setup.texts.persistent)


def _is_in_future(time: int) -> bool:
    return time > now() + CLOCK_TOLERANCE


def _without_future_date(feed: Feed) -> Feed:
    """Use an input that is dated in the future, but drop its date, which would make all later inputs look old."""
    if feed.time is None or not _is_in_future(feed.time):
        return feed
    note = f"the input is dated {iso(feed.time)}, which is in the future: check the clock of the host that made it"
    return feed._replace(time=None, notes=[*feed.notes, note])


def _why_outdated(feed: Feed, last: SourceInfo) -> str | None:
    if feed.time is None or last.source_time is None or feed.time > last.source_time or _is_in_future(last.source_time):
        return None
    return f"the input of {iso(feed.time)} is not newer than the last, of {iso(last.source_time)}: nothing changed"


def parse_timestamp(node: Node) -> int | None:
    """A timestamp that a document gives, in microseconds. None if the node is not one."""
    try:
        return parse_time(node, 0) if isinstance(node, str) and node[:4].isdigit() else None
    except ParseError:
        return None


def last_document(texts: list[Text]) -> Text:
    """The document to read. Of a folder's documents, that is the one whose name sorts last."""
    return texts[-1]


def note_on_unread(texts: list[Text]) -> list[str]:
    """A note that names the documents of a folder which `last_document` leaves unread."""
    *unread, read = (os.path.basename(text.name) for text in texts)
    if not unread:
        return []
    listed = ", ".join(unread[-_MAX_NAMES_IN_NOTE:])
    if len(unread) > _MAX_NAMES_IN_NOTE:
        listed = f"{len(unread) - _MAX_NAMES_IN_NOTE:,} others and {listed}"
    return [f"only {read} was read, and not {listed}"]
