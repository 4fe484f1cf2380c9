"""The kinds of HTTP response."""

from http import HTTPStatus

import msgspec
from werkzeug import Response

from driftline.exporter.rendering import render_template


def plain(message: str, status: HTTPStatus = HTTPStatus.OK, headers: dict[str, str] | None = None) -> Response:
    return Response(f"{message}\n", status, headers, mimetype="text/plain")


def json_response(value: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


def html(template: str, status: HTTPStatus = HTTPStatus.OK, **values: object) -> Response:
    return Response(render_template(f"web/templates/{template}.html", **values), status, mimetype="text/html")
