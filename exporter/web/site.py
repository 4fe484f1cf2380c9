"""Answer the read-only page and the JSON API under /api/v1, which show the same data."""

import re
import shlex
from http import HTTPStatus
from typing import Annotated, TypeVar, get_args

import msgspec
from msgspec import UNSET, Meta, Struct
from msgspec.structs import asdict, replace
from werkzeug import Response

from driftline.exporter.report.page import template_values
from driftline.exporter.web import views
from driftline.exporter.web.backend import Backend, Filter, search_words
from driftline.exporter.web.responses import html, json_response
from driftline.schemas.config import SEVERITIES
from driftline.schemas.errors import DriftlineError, NotFound, nearest
from driftline.schemas.fleet import Outliers
from driftline.schemas.history import Kind
from driftline.schemas.keys import printable
from driftline.schemas.report import Report
from driftline.store import merged
from driftline.store.reader import History
from driftline.store.report import build_report
from driftline.store.timeline import Event, change_sets, timeline
from driftline.system.clock import now

T = TypeVar("T", bound=Struct)

_TIMELINE_EVENTS = 100
#: The parameters of a request that have a value.
Query = dict[str, str]
_Offset = Annotated[int, Meta(ge=0, le=10**12)]
_Limit = Annotated[int, Meta(ge=1, le=1000)]


class _Scope(Struct):
    host: str | None = None


class _Listing(Filter, frozen=True):
    offset: _Offset = 0
    limit: _Limit = 50


class _OneFinding(_Scope, kw_only=True):
    target: str
    key: str
    #: The reason to put in the suggested `ack` command.
    reason: str = ""


class _Period(_Scope):
    since: str = "30d"
    target: str | None = None


class _Activity(_Period):
    q: str | None = None
    offset: _Offset = 0
    limit: _Limit = 50


def _parameters(query: Query, kind: type[T]) -> T:
    for name in query.keys() - set(kind.__struct_fields__):
        raise DriftlineError(f"unknown parameter {name!r}{nearest(name, kind.__struct_fields__)}")
    try:
        return msgspec.convert(query, kind, strict=False)
    except msgspec.ValidationError as error:
        raise DriftlineError(f"bad parameter: {str(error).replace('$.', '')}") from None


def _without_unknown(query: Query, kind: type[Struct]) -> Query:
    """Drop unknown parameters, which a chat or mail program may add to a link. Only the API refuses them."""
    return {name: value for name, value in query.items() if name in kind.__struct_fields__}


def _last_page(total: int, limit: int) -> int:
    return (total - 1) // limit * limit


class Site:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def page(self, template: str, query: Query, status: HTTPStatus = HTTPStatus.OK, **values: object) -> Response:
        """Render a page. Every page also reports what cannot be read."""
        overview = self._backend.overview(host := query.get("host") if self._backend.is_fleet else None)
        shared = {"overview": overview, "unseen": views.unseen_in(overview), "is_fleet": self._backend.is_fleet}
        targets = sorted({target.name for target in overview.targets})
        return html(template, status, query=query, host=host, target_names=targets, **shared, **values)

    def coverage_page(self, query: Query) -> Response:
        return self.page("base", _without_unknown(query, _Scope))

    def overview_page(self, query: Query) -> Response:
        wanted = _parameters(query := _without_unknown(query, _Listing), _Listing)
        page = self._listing(wanted)
        if is_past_the_end := page.offset >= page.total > 0:
            page = self._listing(replace(wanted, offset=_last_page(page.total, page.limit)))
        overview = self._backend.overview(wanted.host)
        return self.page(
            "overview",
            query,
            page=page,
            is_past_the_end=is_past_the_end,
            totals=views.totals(overview.hosts or overview.targets),
            outliers=self._outliers(wanted.host),
            retire_command=self._retire_command(overview) if wanted.host else None,
            severities=SEVERITIES,
            kinds=get_args(Kind),
        )

    def finding_page(self, query: Query) -> Response:
        detail = self._detail(_parameters(query := _without_unknown(query, _OneFinding), _OneFinding))
        listing = shlex.join(["driftline", "status", *self._backend.command_options(None), "--format", "hosts"])
        hosts_command = f"{listing} {shlex.join(['--target', detail.target, f'--match={detail.key}'])}"
        return self.page(
            "finding", query, detail=detail, alike=self._other_hosts_with(detail), hosts_command=hosts_command
        )

    def activity_page(self, query: Query) -> Response:
        wanted = _parameters(query := _without_unknown(query, _Activity), _Activity)
        page = self._activity(wanted)
        if is_past_the_end := page.offset >= page.total > 0:
            page = self._activity(replace(wanted, offset=_last_page(page.total, page.limit)))
        return self.page("activity", query, page=page, is_past_the_end=is_past_the_end, since=wanted.since)

    def report_page(self, query: Query) -> Response:
        wanted = _parameters(query := _without_unknown(query, _Period), _Period)
        report, unread = self._report(wanted)
        return self.page("report", query, since=wanted.since, unread=unread, **template_values(report))

    def hosts_page(self, query: Query) -> Response:
        return self.page("hosts", {})

    def outliers_page(self, query: Query) -> Response:
        return self.page("outliers", _without_unknown(query, _Scope), outliers=self._outliers(query.get("host")))

    def status(self, query: Query) -> Response:
        return json_response(self._backend.overview(_parameters(query, _Scope).host))

    def findings(self, query: Query) -> Response:
        page = self._listing(_parameters(query, _Listing))
        findings = [
            {"target": target, **msgspec.to_builtins(finding), **({"hosts": hosts} if hosts else {})}
            for target, finding, hosts in page.findings
        ]
        return json_response(asdict(page) | {"findings": findings})

    def finding(self, query: Query) -> Response:
        return json_response(self._detail(_parameters(query, _OneFinding)))

    def activity(self, query: Query) -> Response:
        return json_response(self._activity(_parameters(query, _Activity)))

    def report(self, query: Query) -> Response:
        return json_response(self._report(_parameters(query, _Period))[0])

    def outliers(self, query: Query) -> Response:
        if (found := self._outliers(_parameters(query, _Scope).host)) is None:
            return json_response({"error": "the hosts are still being compared"}, HTTPStatus.SERVICE_UNAVAILABLE)
        return json_response(found)

    def _retire_command(self, overview: views.Overview) -> str | None:
        blind = [host.name for host in overview.hosts or () if host.blind and not overview.problems]
        return (
            shlex.join(["driftline", "retire", *self._backend.command_options(None), "--", *blind]) if blind else None
        )

    def _outliers(self, host: str | None) -> Outliers | None:
        if (found := self._backend.outliers()) is None or host is None:
            return found
        blind = {name: cause for name, cause in found.blind.items() if name == host}
        return Outliers([each for each in found.outliers if host in each.hosts], blind, [])

    def _targets(self, host: str | None, target: str | None) -> list[views.TargetSummary]:
        """The summaries of one target, or of all."""
        targets = self._backend.overview(host).targets
        if not (found := [each for each in targets if target in (None, each.name)]) and target:
            raise NotFound(f"no target is named {target!r}{nearest(target, {each.name for each in targets})}")
        return found

    def _listing(self, wanted: _Listing) -> views.FindingsPage:
        self._targets(wanted.host, wanted.target)
        total, findings = self._backend.findings(wanted, wanted.offset, wanted.limit)
        return views.FindingsPage(total, wanted.offset, wanted.limit, findings)

    def _detail(self, wanted: _OneFinding) -> views.Detail:
        if self._backend.is_fleet and wanted.host is None:
            raise DriftlineError("bad parameter: in a fleet, a finding needs its `host`")
        (summary,), key = self._targets(wanted.host, wanted.target), wanted.key.strip()
        near = self._backend.findings_near(wanted.host, wanted.target, key)
        finding = near[0] if near and near[0].key == key else None
        with self._backend.history(wanted.host, merged.FOR_TIMELINE) as history:
            names = history.names_of([wanted.target])
            is_tree = all(history.layouts[name].is_tree for name in names)
            events = _events(history, names, key)
        if not (near or events or summary.status in ("blind", "error")):
            raise NotFound(f"{wanted.target} has no key {key!r}")
        options, reason = self._backend.command_options(wanted.host), printable(wanted.reason.strip())
        return views.Detail(
            wanted.target,
            key,
            finding,
            views.commands_for(wanted.target, is_tree, finding, options, reason) if finding else [],
            events,
            views.state_of(key, near, events, summary),
            [each for each in near if each is not finding],
            wanted.host or UNSET,
        )

    def _other_hosts_with(self, detail: views.Detail) -> list[str]:
        """The other hosts on which a key is a finding."""
        if not self._backend.is_fleet:
            return []
        _, found = self._backend.findings(Filter(target=detail.target, q=detail.key), 0, 1000)
        return sorted({host for each in found if each.finding.key == detail.key for host in each.hosts} - {detail.host})

    def _activity(self, wanted: _Activity) -> views.ActivityPage:
        self._targets(wanted.host, wanted.target)
        search = ".*".join(re.sub(r"[!-/:-@[-`{-~]", r"\\\g<0>", printable(word)) for word in search_words(wanted.q))
        with self._backend.history(wanted.host, merged.FOR_ACTIVITY) as history:
            names, since = _names(history, wanted.target), history.moment(wanted.since, now())
            total, found = change_sets(history, names, since, wanted.limit, wanted.offset, search)
            if wanted.offset and not found:
                total, _ = change_sets(history, names, since, 1, 0, search)
            return views.ActivityPage(total, wanted.offset, wanted.limit, found, history.unread)

    def _report(self, wanted: _Period) -> tuple[Report, dict[str, str]]:
        self._targets(wanted.host, wanted.target)
        with self._backend.history(wanted.host, merged.FOR_REPORT) as history:
            names, time = _names(history, wanted.target), now()
            return build_report(history, names, history.moment(wanted.since, time), time), history.unread


def _names(history: History, target: str | None) -> list[str]:
    return history.names_of([target]) if target else list(history.layouts)


def _events(history: History, names: list[str], key: str) -> list[Event]:
    try:
        return timeline(history, names, key, 0, _TIMELINE_EVENTS)
    except DriftlineError:  # The key is unknown, or the copy of the history is a moment behind.
        return []
