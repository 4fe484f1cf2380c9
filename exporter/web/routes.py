"""The routes. The metrics and the health routes are open, and never wait for a page."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug import Request, Response, exceptions
from werkzeug.routing import Map, Rule

from driftline.exporter import metrics
from driftline.exporter.web.access import Access
from driftline.exporter.web.findings import Findings, Served
from driftline.exporter.web.responses import html, json_response, plain
from driftline.exporter.web.site import NotFound, Query, Site
from driftline.schemas.errors import DriftlineError, StoreError, nearest
from driftline.schemas.keys import printable
from driftline.system.clock import now

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SAFETY = (
    (
        "Content-Security-Policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
)
#: Fewer than the server has threads, so that a scrape always finds one free.
_AT_ONCE, _QUEUE_PATIENCE = 3, 0.05


class Application:
    """The WSGI application. A reload of the config replaces `access` and `item_series`."""

    def __init__(self, served: Served, access: Access, item_series: int) -> None:
        self.access = access
        self.item_series = item_series
        self._served = served
        self._findings = Findings(served)
        self._room = threading.Semaphore(_AT_ONCE)
        site = Site(served, self._findings)
        self._routes = Map(
            [
                Rule("/metrics", endpoint=self._metrics),
                Rule("/healthz", endpoint=self._health),
                Rule("/readyz", endpoint=self._readiness),
                Rule("/style.css", endpoint=partial(self._static, "style.css", "text/css")),
                Rule("/refresh.js", endpoint=partial(self._static, "refresh.js", "text/javascript")),
                Rule("/", endpoint=partial(self._guarded, site.overview_page)),
                Rule("/finding", endpoint=partial(self._guarded, site.finding_page)),
                Rule("/report", endpoint=partial(self._guarded, site.report_page)),
                Rule("/api/v1/status", endpoint=partial(self._guarded, site.status)),
                Rule("/api/v1/findings", endpoint=partial(self._guarded, site.findings)),
                Rule("/api/v1/finding", endpoint=partial(self._guarded, site.finding)),
                Rule("/api/v1/report", endpoint=partial(self._guarded, site.report)),
            ],
            merge_slashes=False,
        )

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = self._answer(Request(environ))
        response.headers.extend(_SAFETY)
        return response(environ, start_response)

    def _answer(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            return plain("Driftline's server is read-only", HTTPStatus.METHOD_NOT_ALLOWED, {"Allow": "GET, HEAD"})
        try:
            endpoint: Callable[[Request], Response] = self._routes.bind("").match(request.path)[0]
        except exceptions.NotFound:
            hint = nearest(request.path, [rule.rule for rule in self._routes.iter_rules()])
            return self.access.refusal(request) or _problem(request, NotFound(f"there is no such page{hint}"))
        return endpoint(request)

    def _metrics(self, request: Request) -> Response:
        time = now()
        targets = [live.gauges(time) for live in self._served.statuses()]
        items = self._findings.most_urgent(self.item_series, time) if self.item_series else None
        return Response(metrics.render(targets, time, self._served.vitals(), items), content_type=_METRICS_TYPE)

    def _health(self, request: Request) -> Response:
        vitals = self._served.vitals()
        if not vitals.alive:
            return plain("a worker died", HTTPStatus.SERVICE_UNAVAILABLE)
        if vitals.stuck:
            return plain(f"stuck or far behind: {', '.join(vitals.stuck)}", HTTPStatus.SERVICE_UNAVAILABLE)
        return plain("ok")

    def _readiness(self, request: Request) -> Response:
        if waiting := [live.name for live in self._served.statuses() if not live.ready]:
            return plain(f"scanning {', '.join(waiting)}", HTTPStatus.SERVICE_UNAVAILABLE)
        return plain("ready")

    def _static(self, name: str, mimetype: str, request: Request) -> Response:
        data = files(__package__).joinpath("static", name).read_bytes()
        return self.access.refusal(request) or Response(data, mimetype=mimetype)

    def _guarded(self, answer: Callable[[Query], Response], request: Request) -> Response:
        """Answer one who may see values, if there is room."""
        if refusal := self.access.refusal(request):
            return refusal
        if not self._room.acquire(timeout=_QUEUE_PATIENCE):
            return plain("busy: try again", HTTPStatus.SERVICE_UNAVAILABLE, {"Retry-After": "1"})
        try:
            return answer({name: value for name, value in request.args.items(multi=True) if value})
        except DriftlineError as error:
            return _problem(request, error)
        finally:
            self._room.release()


def _problem(request: Request, error: DriftlineError) -> Response:
    status = HTTPStatus.BAD_REQUEST
    if isinstance(error, NotFound):
        status = HTTPStatus.NOT_FOUND
    elif isinstance(error, StoreError):
        status = HTTPStatus.SERVICE_UNAVAILABLE
    if request.path.startswith("/api/"):
        return json_response({"error": printable(str(error))}, status)
    return html("problem", status, message=str(error))
