"""Answer the read-only page and the JSON API under /api/v1, which show the same data."""

from http import HTTPStatus
from typing import Annotated, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict
from werkzeug import Response

from driftline.exporter.report.page import template_values
from driftline.exporter.web import views
from driftline.exporter.web.findings import Filter, Findings, Served
from driftline.exporter.web.responses import html, json_response
from driftline.schemas.config import SEVERITIES
from driftline.schemas.errors import DriftlineError, nearest
from driftline.schemas.history import Kind
from driftline.schemas.report import Report
from driftline.schemas.results import EXIT_STATUS
from driftline.store.report import build_report
from driftline.store.timeline import timeline
from driftline.system.clock import now

T = TypeVar("T", bound=Struct)

_TIMELINE_EVENTS = 100
#: The parameters of a request that have a value.
Query = dict[str, str]


class _Listing(Filter, frozen=True):
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class _OneFinding(Struct):
    target: str
    key: str


class _Period(Struct):
    since: str = "30d"
    target: str | None = None


class NotFound(DriftlineError):
    """A page, a target or a key that does not exist."""


def _parameters(query: Query, kind: type[T]) -> T:
    for name in query.keys() - set(kind.__struct_fields__):
        raise DriftlineError(f"unknown parameter {name!r}{nearest(name, kind.__struct_fields__)}")
    try:
        return msgspec.convert(query, kind, strict=False)
    except msgspec.ValidationError as error:
        raise DriftlineError(f"bad parameter: {str(error).replace('$.', '')}") from None


class Site:
    def __init__(self, served: Served, findings: Findings) -> None:
        self._served = served
        self._findings = findings

    def overview_page(self, query: Query) -> Response:
        values = {"overview": self._overview(), "page": self._listing(query), "query": query}
        return html("overview", HTTPStatus.OK, severities=SEVERITIES, kinds=get_args(Kind), **values)

    def finding_page(self, query: Query) -> Response:
        return html("finding", detail=self._detail(query))

    def report_page(self, query: Query) -> Response:
        return html("report", **template_values(self._report(query)))

    def status(self, query: Query) -> Response:
        _parameters(query, Struct)
        return json_response(self._overview())

    def findings(self, query: Query) -> Response:
        page = self._listing(query)
        findings = [{"target": target, **asdict(finding)} for target, finding in page.findings]
        return json_response(asdict(page) | {"findings": findings})

    def finding(self, query: Query) -> Response:
        return json_response(self._detail(query))

    def report(self, query: Query) -> Response:
        return json_response(self._report(query))

    def _check_target(self, target: str | None) -> None:
        names = [live.name for live in self._served.statuses()]
        if target not in (None, *names):
            raise NotFound(f"no target is named {target!r}{nearest(target or '', names)}")

    def _overview(self) -> views.Overview:
        order = list(EXIT_STATUS)
        targets = [views.summarise(live, now()) for live in self._served.statuses()]
        targets.sort(key=lambda target: (-order.index(target.status), -target.counts["critical"], target.name))
        return views.Overview(targets[0].status if targets else "error", targets)

    def _listing(self, query: Query) -> views.FindingsPage:
        wanted = _parameters(query, _Listing)
        self._check_target(wanted.target)
        total, findings = self._findings.page(wanted, wanted.offset, wanted.limit, now())
        return views.FindingsPage(total, wanted.offset, wanted.limit, findings)

    def _detail(self, query: Query) -> views.Detail:
        wanted = _parameters(query, _OneFinding)
        self._check_target(wanted.target)
        finding = self._findings.one(wanted.target, wanted.key, now())
        with self._served.history() as history:
            layout = history.of(wanted.target).layout
            try:
                events = timeline(history, [wanted.target], wanted.key, 0, _TIMELINE_EVENTS)
            except DriftlineError:
                if finding is None:
                    raise NotFound(f"{wanted.target} has no key {wanted.key!r}") from None
                events = []  # The copy of the history is a moment behind.
        options = self._served.command_options()
        commands = views.commands_for(wanted.target, layout, finding, options) if finding else []
        return views.Detail(wanted.target, wanted.key, finding, commands, events)

    def _report(self, query: Query) -> Report:
        wanted = _parameters(query, _Period)
        self._check_target(wanted.target)
        with self._served.history() as history:
            names = [wanted.target] if wanted.target else list(history.layouts)
            return build_report(history, names, history.moment(wanted.since, now()), now())
