"""Answer the pages about the past, and their JSON: activity, one change set, and one file."""

import re
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Annotated

from msgspec import UNSET, Meta, Struct
from msgspec.structs import replace
from werkzeug import Response
from werkzeug.utils import redirect

from driftline.exporter.rendering import link
from driftline.exporter.web.backend import search_words
from driftline.exporter.web.pages import Pages, hosts_of, names_in
from driftline.exporter.web.parameters import (
    Limit,
    Offset,
    PeriodOfTarget,
    Query,
    Scope,
    last_page,
    parsed,
    without_unknown,
)
from driftline.exporter.web.responses import json_response
from driftline.schemas.actors import ChangeSet, ChangeSetSummary, Decision, HostName
from driftline.schemas.errors import NotFound
from driftline.schemas.keys import parse_resource, printable
from driftline.schemas.times import DAY, Period, from_datetime, period_of_times, to_datetime
from driftline.store.activity import Search, activity, change_sets, summaries, with_diffs
from driftline.store.needs import for_activity, for_timeline
from driftline.store.reader import History
from driftline.store.resource_history import Blame, FileVersion, blame, versions_of
from driftline.system.clock import now

#: How many changes of a change set are shown in a list of them, and on its own page.
_CHANGES_IN_LIST, _CHANGES_ON_PAGE = 20, 2000
_MAX_VERSIONS = _MAX_DIFFS = 200
_NAMED_CHANGE_SET = re.compile(r"(?i)\s*change[ -]?set\s*#?([0-9]{1,18})\s*")


class _Activity(PeriodOfTarget):
    q: str | None = None
    by: str = ""
    reason: str = ""
    offset: Offset = 0
    limit: Limit = 50


class _OneChangeSet(Scope, kw_only=True):
    id: Annotated[int, Meta(ge=1, le=10**18)]
    #: Each history of a host has numbers of its own. This picks the last one that had begun at a time.
    at: Annotated[datetime, Meta(tz=True)] | None = None


class _OneFile(Scope, kw_only=True):
    target: str
    path: str
    at: str = "now"


class ActivityPage(Struct, frozen=True):
    total: int
    offset: int
    limit: int
    change_sets: list[ChangeSetSummary]
    decisions: list[Decision]
    #: The hosts whose history could not be read, each with the cause.
    unread: dict[str, str]

    @property
    def entries(self) -> list[ChangeSetSummary | Decision]:
        """Both kinds, newest first. A decision that wrote something is shown as its change set."""
        dated: list[tuple[datetime, ChangeSetSummary | Decision]] = [(c.started_at, c) for c in self.change_sets]
        dated += [(each.time, each) for each in self.decisions if each.change_set is None]
        return [entry for _, entry in sorted(dated, key=lambda pair: pair[0], reverse=True)]


class FilePage(Struct, frozen=True):
    target: str
    path: str
    at: datetime
    #: Its text at that time, or else why that cannot be shown.
    text: str | None
    why_no_text: str | None
    fields: list[Blame]
    #: The latest of its versions, newest first, and how many there are.
    versions: list[FileVersion]
    total: int
    host: HostName = UNSET


class HistoryPages(Pages):
    def activity_page(self, query: Query) -> Response:
        wanted = parsed(query := without_unknown(query, _Activity), _Activity)
        named = _NAMED_CHANGE_SET.fullmatch(wanted.q or "")
        if named and (wanted.host or not self._backend.is_fleet):
            return redirect(link("change-set", host=wanted.host, id=named[1]))
        page = self._activity(wanted)
        if is_past_the_end := page.offset >= page.total > 0:
            page = self._activity(replace(wanted, offset=last_page(page.total, page.limit)))
        return self.page("activity", query, page=page, is_past_the_end=is_past_the_end, since=wanted.since)

    def change_set_page(self, query: Query) -> Response:
        wanted = parsed(query := without_unknown(query, _OneChangeSet), _OneChangeSet)
        return self.page("change_set", query, change_set=self._change_set(wanted))

    def file_page(self, query: Query) -> Response:
        return self.page("file", query := without_unknown(query, _OneFile), file=self._file(parsed(query, _OneFile)))

    def activity(self, query: Query) -> Response:
        return json_response(self._activity(parsed(query, _Activity)))

    def change_set(self, query: Query) -> Response:
        return json_response(self._change_set(parsed(query, _OneChangeSet)))

    def file(self, query: Query) -> Response:
        return json_response(self._file(parsed(query, _OneFile)))

    def _activity(self, wanted: _Activity) -> ActivityPage:
        self._targets(wanted.host, wanted.target)
        named = _NAMED_CHANGE_SET.fullmatch(wanted.q or "")
        words, number = ([], int(named[1])) if named else (search_words(wanted.q), None)
        expression = ".*".join(re.sub(r"[!-/:-@[-`{-~]", r"\\\g<0>", printable(word)) for word in words)
        time = now()
        # From a midnight, so that what a fleet has read for one request serves the next.
        since = period_of_times(wanted.since, None, time).since // DAY * DAY
        needs = for_activity(Period(since), wanted.since, wanted.until)
        with self._backend.history(hosts_of(wanted.host), needs) as history:
            period = history.period(wanted.since, wanted.until, time)
            search = Search(period, printable(wanted.by.strip()), printable(wanted.reason.strip()), expression, number)
            found = activity(history, names_in(history, wanted.target), search, wanted.limit, wanted.offset)
            unread = history.unread
        listed = []
        if found.change_sets:
            with self._history_of(found.change_sets) as history:
                listed = summaries(history, found.change_sets, _CHANGES_IN_LIST)
        return ActivityPage(found.total, wanted.offset, wanted.limit, listed, found.decisions, unread)

    def _history_of(self, wanted: list[ChangeSet]) -> AbstractContextManager[History]:
        """In a fleet, changes are read only of the hosts and the time that some change sets concern."""
        hosts = sorted({each.host for each in wanted if each.host}) or None
        since = min(from_datetime(each.started_at) for each in wanted)
        return self._backend.history(hosts, for_timeline(Period(since)))

    def _change_set(self, wanted: _OneChangeSet) -> ChangeSetSummary:
        self._require_host(wanted.host, "a change set")
        with self._backend.history(hosts_of(wanted.host), for_activity(Period())) as history:
            _, found = change_sets(history, list(history.layouts), Search(change_set=wanted.id), 1000)
        if not (found := [each for each in found if wanted.at and each.started_at <= wanted.at] or found):
            raise NotFound(f"there is no change set {wanted.id}, or it has been pruned")
        with self._history_of(found[:1]) as history:
            return with_diffs(history, summaries(history, found[:1], _CHANGES_ON_PAGE)[0], _MAX_DIFFS)

    def _file(self, wanted: _OneFile) -> FilePage:
        self._require_host(wanted.host, "a file")
        with self._backend.history(hosts_of(wanted.host), for_timeline(Period(), wanted.path)) as history:
            # A host's present history comes before its earlier ones.
            name = min(history.names_of([wanted.target]), default=None)
            path = name and history.pattern_in(name, wanted.path)
            resource = parse_resource(history.layouts[name].style, path) if name and path else ()
            if not (name and path and (versions := versions_of(history, name, resource))):
                raise NotFound(f"the history of {wanted.target} has no file {wanted.path!r}")
            time = history.known_moment(wanted.at, now(), [name])
            try:
                text, why_no_text = self._backend.text_at(history, name, resource, time), None
            except NotFound as error:
                text, why_no_text = None, str(error)
            fields, latest = blame(history, name, resource, time), versions[::-1][:_MAX_VERSIONS]
        return FilePage(
            wanted.target,
            path,
            to_datetime(time),
            text,
            why_no_text,
            fields,
            latest,
            len(versions),
            wanted.host or UNSET,
        )
