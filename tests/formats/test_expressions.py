"""Regular expressions work on Debian's own Python, and read a broken text only once."""

import re

import pytest

from driftline.collector.formats.registry import format_named
from driftline.schemas.errors import ParseError
from tests.support.files import ROOT

#: A possessive repetition of a group, or an atomic group. Python 3.11.2 matches these wrongly.
UNSAFE = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[0-9,]+\}+)\+|\(\?>")


def test_no_source_has_a_possessive_or_an_atomic_group():
    assert UNSAFE.search("(?:ab?c)*+")
    folders = ("collector", "differ", "driftline", "exporter", "schemas")
    sources = [path for folder in folders for kind in ("*.py", "*.toml") for path in (ROOT / folder).rglob(kind)]
    assert [path for path in sources if UNSAFE.search(path.read_text())] == []


@pytest.mark.parametrize(
    ("format", "line"),
    [("syslog", 'action(a="b"\n'), ("logrotate", "postrotate\n"), ("nginx", "a b\n"), ("named", "a /* b;\n"), ("apt", "a /* b;\n")],
)  # fmt: skip
def test_the_first_statement_that_is_not_closed_ends_the_reading(format, line):
    with pytest.raises(ParseError, match="line 1: this statement is not closed"):
        format_named(format).parse(line * 1000)


def test_a_value_may_be_continued_over_many_lines():
    assert format_named("systemd").parse("A=" + "b \\\n" * 50_000 + "c\n").fields == {("A",): "b " * 50_000 + "c"}
    assert format_named("ini").parse("a=b" + "\n c" * 50_000).fields == {("a",): "b" + "\nc" * 50_000}
