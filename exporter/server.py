"""The HTTP server. It runs on threads of its own, so no client can delay collection."""

import socket
import threading
from collections.abc import Iterable
from http import HTTPStatus
from ipaddress import ip_address
from wsgiref.types import StartResponse, WSGIEnvironment

from waitress.server import create_server

from driftline.exporter import metrics
from driftline.exporter.access import Access
from driftline.exporter.findings import Findings, Served
from driftline.exporter.responses import Response, text
from driftline.exporter.site import Site
from driftline.schemas.config import Config, parse_address
from driftline.schemas.errors import DriftlineError, reason
from driftline.system import clock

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


class Server:
    def __init__(self, config: Config, served: Served) -> None:
        self._served = served
        self._findings = Findings(served)
        self._site = Site(served, self._findings)
        host, port = parse_address(config.listen)
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self._socket = socket.create_server(address[:2], family=family, backlog=256)
        except OSError as error:
            cause = reason(error).partition(" (while")[0]
            raise DriftlineError(
                f"cannot listen on {config.listen}: {cause}. Name another address with --listen"
            ) from None
        host, port = self._socket.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._on_loopback = ip_address(host).is_loopback
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._access, self._item_series = Access.of(config, self._on_loopback), config.item_series

    def start(self) -> None:
        """Serve until the process ends."""
        server = create_server(
            self._application,
            sockets=[self._socket],
            threads=5,
            ident="driftline",
            connection_limit=500,
            channel_timeout=30,
            max_request_body_size=1024,
            asyncore_use_poll=True,
            asyncore_loop_timeout=5,
        )
        threading.Thread(target=server.run, name="http", daemon=True).start()

    def _application(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = self._route(request)
        headers = [
            ("Content-Type", response.type),
            ("Content-Length", str(len(response.body))),
            *_SAFETY,
            *response.headers,
        ]
        start_response(f"{response.status.value} {response.status.phrase}", headers)
        return [] if request["REQUEST_METHOD"] == "HEAD" else [response.body]

    def _route(self, request: WSGIEnvironment) -> Response:
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return text("Driftline's server is read-only", HTTPStatus.METHOD_NOT_ALLOWED, ("Allow", "GET, HEAD"))
        served = self._served
        match request["PATH_INFO"]:
            case "/metrics":
                now = clock.now()
                targets = [live.gauges(now) for live in served.statuses()]
                items = self._findings.most_urgent(self._item_series, now) if self._item_series else None
                return Response(metrics.render(targets, now, served.vitals(), items), _METRICS_TYPE)
            case "/healthz":
                return text("ok") if served.vitals().alive else text("a worker died", HTTPStatus.SERVICE_UNAVAILABLE)
            case "/readyz":
                waiting = [live.name for live in served.statuses() if not live.ready]
                return (
                    text(f"scanning {', '.join(waiting)}", HTTPStatus.SERVICE_UNAVAILABLE) if waiting else text("ready")
                )
        return self._access.refusal(request) or self._site.answer(request["PATH_INFO"], request["QUERY_STRING"])
