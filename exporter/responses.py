"""What the HTTP routes return."""

from http import HTTPStatus
from typing import NamedTuple

Header = tuple[str, str]


class Response(NamedTuple):
    body: bytes
    type: str
    status: HTTPStatus = HTTPStatus.OK
    headers: tuple[Header, ...] = ()


def text(message: str, status: HTTPStatus = HTTPStatus.OK, *headers: Header) -> Response:
    return Response(f"{message}\n".encode(), "text/plain; charset=utf-8", status, headers)
