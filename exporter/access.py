"""Who may see the page and the API. The metrics and the health routes hold no values, and are open."""

import hmac
import os
from base64 import b64decode
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit
from wsgiref.types import WSGIEnvironment

from driftline.exporter.responses import Response, text
from driftline.schemas.config import Config
from driftline.schemas.errors import DriftlineError
from driftline.system.decoding import parse_file

_SHORTEST_TOKEN = 16


class Access(NamedTuple):
    on_loopback: bool
    token: str | None
    allowed_hosts: frozenset[str]

    @classmethod
    def of(cls, config: Config, on_loopback: bool) -> "Access":
        token, origin = None, config.token_file or f"the environment variable {config.token_env}"
        if config.token_file is not None:
            token = parse_file(config.token_file, str.strip)
        elif config.token_env is not None:
            token = os.environ.get(config.token_env, "").strip()
        if token is not None and len(token) < _SHORTEST_TOKEN:
            raise DriftlineError(f"{origin} must hold a token of at least {_SHORTEST_TOKEN} characters")
        return cls(on_loopback, token, frozenset(("localhost", *map(str.lower, config.allowed_hosts))))

    def refusal(self, request: WSGIEnvironment) -> Response | None:
        if self.on_loopback and not self._knows_host(request.get("HTTP_HOST", "")):
            return text("this Host is not allowed: add it to allowed_hosts", HTTPStatus.FORBIDDEN)
        if self.token is None:
            off = "the page and the API are off: away from loopback they need token_file or token_env"
            return None if self.on_loopback else text(off, HTTPStatus.FORBIDDEN)
        if hmac.compare_digest(_presented(request.get("HTTP_AUTHORIZATION", "")), self.token.encode()):
            return None
        challenge = ("WWW-Authenticate", 'Basic realm="Driftline", charset="UTF-8"')
        return text("give the token, as a Bearer token or as the password", HTTPStatus.UNAUTHORIZED, challenge)

    def _knows_host(self, header: str) -> bool:
        """A hostile site can point its own name at 127.0.0.1, and so read the page from a browser."""
        with suppress(ValueError):
            host = "" if "@" in header else urlsplit(f"//{header}").hostname or ""
            return host in self.allowed_hosts or ip_address(host).is_loopback
        return False


def _presented(header: str) -> bytes:
    scheme, _, credentials = header.strip().partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return b64decode(credentials, validate=True).partition(b":")[2]
    return credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
