"""The routes. The metrics and the health routes are open, and never wait for a page."""

import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug import Request, Response, exceptions
from werkzeug.routing import Map, Rule

from driftline.exporter.fleet.destination import Unreachable
from driftline.exporter.web.access import Access
from driftline.exporter.web.backend import Backend
from driftline.exporter.web.history_pages import HistoryPages
from driftline.exporter.web.parameters import Query
from driftline.exporter.web.responses import json_response, plain
from driftline.exporter.web.site import Site
from driftline.schemas.errors import DriftlineError, NotFound, StoreError, nearest
from driftline.schemas.keys import printable

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SECURITY_HEADERS = (
    (
        "Content-Security-Policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
)
#: Some of the server's threads never wait for a page, so that a scrape always finds one free.
THREADS, _THREADS_FOR_SCRAPES = 32, 2
#: Three pages are built at once. Another request waits up to 30 s for its turn.
_MAX_CONCURRENT_PAGES, _QUEUE_TIMEOUT = 3, 30


class Application:
    """The WSGI application. A reload of the config replaces `access` and `item_series`."""

    def __init__(self, backend: Backend, access: Access, item_series: int) -> None:
        self.access = access
        self.item_series = item_series
        self._backend = backend
        self._admitted, self._working = (
            threading.Semaphore(THREADS - _THREADS_FOR_SCRAPES),
            threading.Semaphore(_MAX_CONCURRENT_PAGES),
        )
        self._site = site = Site(backend)
        past = HistoryPages(backend)
        guarded = {
            "/": site.overview_page,
            "/finding": site.finding_page,
            "/activity": past.activity_page,
            "/change-set": past.change_set_page,
            "/file": past.file_page,
            "/report": site.report_page,
            "/coverage": site.coverage_page,
            "/api/v1/status": site.status,
            "/api/v1/findings": site.findings,
            "/api/v1/finding": site.finding,
            "/api/v1/activity": past.activity,
            "/api/v1/change-set": past.change_set,
            "/api/v1/file": past.file,
            "/api/v1/report": site.report,
        }
        if backend.is_fleet:
            guarded |= {"/hosts": site.hosts_page, "/outliers": site.outliers_page, "/api/v1/outliers": site.outliers}
        self._routes = Map(
            [
                Rule("/metrics", endpoint=self._metrics),
                Rule("/healthz", endpoint=partial(_probe, backend.unhealthy, "ok")),
                Rule("/readyz", endpoint=partial(_probe, backend.unready, "ready")),
                Rule("/style.css", endpoint=partial(self._static, "style.css", "text/css")),
                Rule("/refresh.js", endpoint=partial(self._static, "refresh.js", "text/javascript")),
                *(Rule(path, endpoint=partial(self._guarded, answer)) for path, answer in guarded.items()),
            ],
            merge_slashes=False,
        )

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = self._answer(Request(environ))
        response.headers.extend(_SECURITY_HEADERS)
        return response(environ, start_response)

    def _answer(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            return plain("Driftline's server is read-only", HTTPStatus.METHOD_NOT_ALLOWED, {"Allow": "GET, HEAD"})
        try:
            endpoint: Callable[[Request], Response] = self._routes.bind("").match(request.path)[0]
        except exceptions.NotFound:
            hint = nearest(request.path, [rule.rule for rule in self._routes.iter_rules()])
            return self.access.refusal(request) or self._problem(request, NotFound(f"there is no such page{hint}"))
        return endpoint(request)

    def _metrics(self, request: Request) -> Response:
        return Response(self._backend.metrics(self.item_series), content_type=_METRICS_TYPE)

    def _static(self, name: str, mimetype: str, request: Request) -> Response:
        data = files(__package__).joinpath("static", name).read_bytes()
        return self.access.refusal(request) or Response(data, mimetype=mimetype)

    def _guarded(self, answer: Callable[[Query], Response], request: Request) -> Response:
        """Answer a request for values, if it is allowed and the server is not too busy."""
        if refusal := self.access.refusal(request):
            return refusal
        with ExitStack() as held:
            for semaphore, timeout in ((self._admitted, 0), (self._working, _QUEUE_TIMEOUT)):
                if not semaphore.acquire(timeout=timeout):
                    return plain("busy: try again", HTTPStatus.SERVICE_UNAVAILABLE, {"Retry-After": "1"})
                held.callback(semaphore.release)
            try:
                return answer({name: value for name, value in request.args.items(multi=True) if value.strip()})
            except DriftlineError as error:
                return self._problem(request, error)

    def _problem(self, request: Request, error: DriftlineError) -> Response:
        status = HTTPStatus.BAD_REQUEST
        if isinstance(error, NotFound):
            status = HTTPStatus.NOT_FOUND
        elif isinstance(error, StoreError | Unreachable):
            status = HTTPStatus.SERVICE_UNAVAILABLE
        if request.path.startswith("/api/"):
            return json_response({"error": printable(str(error))}, status)
        return self._site.page("problem", {}, status, message=str(error))


def _probe(failure: Callable[[], str | None], otherwise: str, request: Request) -> Response:
    cause = failure()
    return plain(cause, HTTPStatus.SERVICE_UNAVAILABLE) if cause else plain(otherwise)
