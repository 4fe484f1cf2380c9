"""The routes of the read-only page and of the JSON API under /api/v1."""

import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct

from driftline.exporter import pages, views
from driftline.exporter.findings import Filter, Findings, Served
from driftline.exporter.report_page import asset
from driftline.exporter.responses import Response, text
from driftline.schemas.errors import DriftlineError, StoreError, nearest
from driftline.schemas.keys import printable
from driftline.schemas.report import Report
from driftline.schemas.results import EXIT_STATUS
from driftline.store.report import build_report
from driftline.store.timeline import timeline
from driftline.system.clock import now

T = TypeVar("T", bound=Struct)

_ASSETS = {"/style.css": "text/css; charset=utf-8", "/refresh.js": "text/javascript; charset=utf-8"}
#: Fewer than the server has threads, so that a scrape always finds one free.
_AT_ONCE, _QUEUE_PATIENCE = 3, 0.05
_TIMELINE_EVENTS = 100


class _Listing(Filter, frozen=True):
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class _OneFinding(Struct):
    target: str
    key: str


class _Period(Struct):
    since: str = "30d"
    target: str | None = None


class _NotFound(DriftlineError):
    pass


def _parameters(query: str, kind: type[T]) -> T:
    given = dict(parse_qsl(query, errors="replace"))
    for name in given.keys() - set(kind.__struct_fields__):
        raise DriftlineError(f"unknown parameter {name!r}{nearest(name, kind.__struct_fields__)}")
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise DriftlineError(f"bad parameter: {str(error).replace('$.', '')}") from None


class Site:
    def __init__(self, served: Served, findings: Findings) -> None:
        self._served = served
        self._findings = findings
        self._room = threading.Semaphore(_AT_ONCE)
        self._pages: dict[str, Callable[[str], str]] = {
            "/": lambda query: pages.overview(self._overview(""), self._listing(query), dict(parse_qsl(query))),
            "/finding": lambda query: pages.detail(self._detail(query)),
            "/report": lambda query: pages.report(self._report(query)),
        }
        self._api: dict[str, Callable[[str], Any]] = {
            "/api/v1/status": self._overview,
            "/api/v1/findings": self._flat_listing,
            "/api/v1/finding": self._detail,
            "/api/v1/report": self._report,
        }

    def answer(self, path: str, query: str) -> Response:
        if path in _ASSETS:
            return Response(asset(path[1:]).encode(), _ASSETS[path])
        if not self._room.acquire(timeout=_QUEUE_PATIENCE):
            return text("busy: try again", HTTPStatus.SERVICE_UNAVAILABLE, ("Retry-After", "1"))
        try:
            if path in self._api:
                return Response(msgspec.json.encode(self._api[path](query)), "application/json")
            if path not in self._pages:
                raise _NotFound(f"there is no such page{nearest(path, [*self._pages, *self._api])}")
            return Response(self._pages[path](query).encode(), "text/html; charset=utf-8")
        except DriftlineError as error:
            return _problem(error, as_json=path.startswith("/api/"))
        finally:
            self._room.release()

    def _check_target(self, target: str | None) -> None:
        names = [live.name for live in self._served.statuses()]
        if target not in (None, *names):
            raise _NotFound(f"no target is named {target!r}{nearest(target or '', names)}")

    def _overview(self, query: str) -> views.Overview:
        _parameters(query, Struct)
        order = list(EXIT_STATUS)
        targets = [views.summarise(live, now()) for live in self._served.statuses()]
        targets.sort(key=lambda target: (-order.index(target.status), -target.counts["critical"], target.name))
        return views.Overview(targets[0].status if targets else "error", targets)

    def _listing(self, query: str) -> views.FindingsPage:
        wanted = _parameters(query, _Listing)
        self._check_target(wanted.target)
        total, findings = self._findings.page(wanted, wanted.offset, wanted.limit, now())
        return views.FindingsPage(total, wanted.offset, wanted.limit, findings)

    def _flat_listing(self, query: str) -> dict[str, Any]:
        page = self._listing(query)
        findings = [{"target": target, **msgspec.structs.asdict(finding)} for target, finding in page.findings]
        return msgspec.structs.asdict(page) | {"findings": findings}

    def _detail(self, query: str) -> views.Detail:
        wanted = _parameters(query, _OneFinding)
        self._check_target(wanted.target)
        finding = self._findings.one(wanted.target, wanted.key, now())
        with self._served.history() as history:
            layout = history.of(wanted.target).layout
            try:
                events = timeline(history, [wanted.target], wanted.key, 0, _TIMELINE_EVENTS)
            except DriftlineError:
                if finding is None:
                    raise _NotFound(f"{wanted.target} has no key {wanted.key!r}") from None
                events = []  # The copy of the history is a moment behind.
        options = self._served.command_options()
        commands = views.commands_for(wanted.target, layout, finding, options) if finding else []
        return views.Detail(wanted.target, wanted.key, finding, commands, events)

    def _report(self, query: str) -> Report:
        wanted = _parameters(query, _Period)
        self._check_target(wanted.target)
        with self._served.history() as history:
            names = [wanted.target] if wanted.target else list(history.layouts)
            return build_report(history, names, history.moment(wanted.since, now()), now())


def _problem(error: DriftlineError, as_json: bool) -> Response:
    status = HTTPStatus.NOT_FOUND if isinstance(error, _NotFound) else HTTPStatus.BAD_REQUEST
    status = HTTPStatus.SERVICE_UNAVAILABLE if isinstance(error, StoreError) else status
    if as_json:
        return Response(msgspec.json.encode({"error": printable(str(error))}), "application/json", status)
    return Response(pages.problem(str(error)).encode(), "text/html; charset=utf-8", status)
