"""GET requests to an API server, through the official client, which knows every way of logging in."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http import HTTPStatus
from importlib import import_module
from typing import Any

from driftline.collector.formats import json
from driftline.collector.layouts.kubernetes.documents import Object, resolved
from driftline.schemas.errors import DriftlineError, ParseError, Unreadable
from driftline.schemas.nodes import Bare, as_map

IN_CLUSTER = "in-cluster"
#: A watch asks to be ended after this long, so one that is silent for longer has lost its connection.
WATCH_SECONDS = 60
_CONNECT_SECONDS, _READ_SECONDS = 5, WATCH_SECONDS + 10
_MAX_RETRIES, _MAX_RETRY_AFTER = 3, 5
_MAX_CONNECTIONS = 1000


class Refused(Unreadable):
    def __init__(self, status: int) -> None:
        known = status in set(HTTPStatus)
        super().__init__(f"the API server answered {status} {HTTPStatus(status).phrase if known else ''}".strip())
        self.status = status


class Client:
    """A connection to one cluster. Its errors never quote the server or the credentials."""

    def __init__(self, context: str) -> None:
        self._context = context
        self._connecting = threading.Lock()
        self._api: Any = None

    def _connected(self, instead_of: Any = None) -> Any:
        """The library's client. `instead_of` names one to replace, which reads the credentials again."""
        with self._connecting:
            if self._api is None or self._api is instead_of:
                self._api = _connect(self._context)
            return self._api

    @contextmanager
    def _response(self, path: str, query: Mapping[str, str]) -> Iterator[Any]:
        from urllib3.exceptions import HTTPError

        api = self._connected()
        try:
            response = _send(api, path, query)
            if response.status == HTTPStatus.UNAUTHORIZED:  # The token may have been rotated.
                response.drain_conn()
                response = _send(self._connected(instead_of=api), path, query)
            if response.status != HTTPStatus.OK:
                response.drain_conn()
                raise Refused(response.status)
            with closing(response):
                yield response
        except (HTTPError, OSError, _library().client.ApiException) as error:
            self._api = None
            raise Unreadable(f"the API server cannot be reached: {_cause(error)}") from None

    def get(self, path: str, query: Mapping[str, str]) -> Object:
        with self._response(path, query) as response:
            return _parsed(response.data)

    def events(
        self, path: str, query: Mapping[str, str], opened: Callable[[Callable[[], None]], None]
    ) -> Iterator[Object]:
        """The events of a watch. `opened` gets a function with which another thread can end the watch."""
        with self._response(path, query) as response:
            opened(response.shutdown)
            pending = b""
            for chunk in response.stream(None, decode_content=True):
                *lines, pending = (pending + chunk).split(b"\n")
                yield from map(_parsed, filter(None, lines))


def _send(api: Any, path: str, query: Mapping[str, str]) -> Any:
    """Send a GET. Returns urllib3's response, with its body still unread."""
    request = api.param_serialize(
        "GET",
        path,
        query_params=list(query.items()),
        header_params={"Accept": "application/json"},
        auth_settings=["BearerToken"],
    )
    return api.call_api(*request, _request_timeout=(_CONNECT_SECONDS, _READ_SECONDS)).response


def _library() -> Any:
    try:
        return import_module("kubernetes")
    except ImportError:
        raise DriftlineError(
            "`cluster` needs the Kubernetes client: install driftline with its extra, [kubernetes]"
        ) from None


def _connect(context: str) -> Any:
    from urllib3 import Retry

    library = _library()
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    logging.getLogger().addFilter(_without_login_output)
    settings = library.client.Configuration()
    try:
        if context == IN_CLUSTER:
            library.config.load_incluster_config(settings)
        else:
            file = os.environ.get("KUBECONFIG") or "~/.kube/config"
            library.config.load_kube_config(file, context, settings, persist_config=False)
    except Exception as error:  # A kubeconfig or a login plug-in may raise anything, and quote credentials.
        where = "the pod's service account" if context == IN_CLUSTER else f"the context {context!r} of the kubeconfig"
        raise Unreadable(f"{where} is missing, or cannot be used ({type(error).__name__})") from None
    settings.connection_pool_maxsize = _MAX_CONNECTIONS
    # Only an overloaded server is asked again. The caller handles a lost connection, and no redirect gets the token.
    settings.retries = Retry(
        total=_MAX_RETRIES,
        connect=False,
        read=False,
        other=0,
        redirect=False,
        status_forcelist=[HTTPStatus.TOO_MANY_REQUESTS],
        raise_on_status=False,
        backoff_factor=0.5,
        retry_after_max=_MAX_RETRY_AFTER,
    )
    return library.client.ApiClient(settings)


def _without_login_output(record: logging.LogRecord) -> bool:
    """Reword what the library logs when a login plug-in fails. It quotes the plug-in, which may print credentials."""
    if record.module == "kube_config":
        status = re.match(r"exec: process returned (-?[0-9]+)", record.getMessage())
        outcome = f"ended with status {status[1]}" if status else "gave no credentials"
        record.msg, record.args = f"the kubeconfig's login plug-in {outcome}: run kubectl to see why", ()
    return True


def _parsed(data: bytes) -> Object:
    try:
        return as_map(resolved(json.load(data.decode(errors="replace"), bare=Bare)))
    except ParseError:
        raise Unreadable("the API server's answer is cut short, or is not JSON") from None


def _cause(error: Exception) -> str:
    """Name a failure by a known phrase, because its own message may quote the server."""
    from urllib3.exceptions import MaxRetryError

    said = str(error.reason if isinstance(error, MaxRetryError) else error).lower()
    known = ("connection refused", "timed out", "certificate", "name or service not known")
    return next((phrase for phrase in known if phrase in said), "the connection was lost")
