"""Render the HTML and SVG templates. Every name and value is escaped, and its control characters are made visible."""

from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from driftline.differ.shared import hosts_in_words
from driftline.schemas.keys import printable
from driftline.schemas.results import Finding
from driftline.system.durations import show_duration
from driftline.system.excerpts import changed_lines, near_difference

_MAX_VALUE_WIDTH = 60


def render_template(name: str, **values: object) -> str:
    """`name` is a template's path in this package."""
    return _ENVIRONMENT.get_template(name).render(**values)


def brief(value: str | None) -> str:
    """Shorten a value to fit in a row of a table."""
    if value is None:
        return "(absent)"
    limit = 15 if value.startswith("sha256:") else _MAX_VALUE_WIDTH
    return f"{value[:limit]}…" if len(value) > limit else value or '""'


def brief_change(finding: Finding) -> str:
    sides = changed_lines(finding.attribute, finding.record, finding.actual, finding.diff)
    return " → ".join(map(brief, near_difference(*sides, _MAX_VALUE_WIDTH)))


def link(page: str, **parameters: object) -> str:
    """A page's address, without the parameters that have no value."""
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"{page}?{query}" if query else page


def _visible(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_ENVIRONMENT = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.filters |= {"duration": show_duration, "thousands": "{:,}".format}
_ENVIRONMENT.globals |= {"brief": brief, "brief_change": brief_change, "hosts_in_words": hosts_in_words, "link": link}
