"""The HTTP server. It runs on threads of its own and reads memory only, so no client can delay collection."""

import socket
import threading
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import Protocol
from wsgiref.types import StartResponse, WSGIEnvironment

from waitress.server import create_server

from driftline.exporter import metrics
from driftline.exporter.metrics import Vitals
from driftline.exporter.responses import Response, text
from driftline.schemas.board import Board
from driftline.schemas.config import Config, parse_address
from driftline.schemas.errors import DriftlineError, reason

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Served(Protocol):
    def boards(self) -> list[Board]: ...

    def vitals(self) -> Vitals: ...


class Server:
    def __init__(self, config: Config, served: Served) -> None:
        self._served = served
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

    def start(self) -> None:
        """Serve until the process ends."""
        server = create_server(
            self._application,
            sockets=[self._socket],
            threads=4,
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
        headers = [("Content-Type", response.type), ("Content-Length", str(len(response.body))), *response.headers]
        start_response(f"{response.status.value} {response.status.phrase}", headers)
        return [] if request["REQUEST_METHOD"] == "HEAD" else [response.body]

    def _route(self, request: WSGIEnvironment) -> Response:
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return text("Driftline's server is read-only", HTTPStatus.METHOD_NOT_ALLOWED, ("Allow", "GET, HEAD"))
        served = self._served
        match request["PATH_INFO"]:
            case "/metrics":
                targets = [board.gauges() for board in served.boards()]
                return Response(metrics.render(targets, time.time_ns() // 1000, served.vitals()), _METRICS_TYPE)
            case "/healthz":
                return text("ok") if served.vitals().alive else text("a worker died", HTTPStatus.SERVICE_UNAVAILABLE)
            case "/readyz":
                waiting = [board.name for board in served.boards() if not board.ready]
                return (
                    text(f"scanning {', '.join(waiting)}", HTTPStatus.SERVICE_UNAVAILABLE) if waiting else text("ready")
                )
        return text("not found", HTTPStatus.NOT_FOUND)
