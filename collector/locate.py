"""Find the file and line at which a record declares a key."""

import os
import re

from driftline.collector import formats
from driftline.collector.layouts.declarations import declared_path
from driftline.collector.source import Setup
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import FILE_ATTRIBUTES, Key, KeyPath, bare_name, printable
from driftline.schemas.layouts import ATTRIBUTES, FILES
from driftline.system.decoding import parse_file


def record_place(setup: Setup, key: Key) -> tuple[str, int | None]:
    record = setup.target.record
    if record is None:
        return "the baseline" if os.path.exists(setup.state.baseline(setup.name)) else "the input", None
    in_golden = setup.layout == FILES and os.path.isdir(record)
    path = os.path.join(record, *key.resource) if in_golden else record
    names = tuple(map(bare_name, key.attribute))
    try:
        if in_golden:
            is_field = names and key.attribute not in FILE_ATTRIBUTES
            line = parse_file(path, lambda text: _field_line(key.resource, text, names)) if is_field else None
        elif setup.layout == FILES:
            line = parse_file(path, lambda text: _declaration_line(formats.of_record(path), text, key, names))
        elif setup.layout == ATTRIBUTES:
            line = parse_file(path, lambda text: formats.line_of(formats.of_record(path), text, key.resource + names))
        else:
            line = None
    except DriftlineError:
        line = None
    return printable(path), line


def _declaration_line(format_name: str, text: str, key: Key, names: KeyPath) -> int | None:
    spelled = next((p[0] for p in formats.locate(format_name, text) if declared_path(p[0]) == key.resource), "")
    member = (names[0].removeprefix("@"),) if key.attribute in FILE_ATTRIBUTES else ("fields", *names)
    return formats.line_of(format_name, text, (spelled, *member))


def _field_line(resource: KeyPath, text: str, names: KeyPath) -> int | None:
    """In formats without a tree: the first statement that holds each name in turn."""
    format_name = formats.guess(resource, text)
    if format_name in ("json", "yaml", "toml"):
        return formats.line_of(format_name, text, names)
    statements = [(number, line) for number, line in enumerate(text.split("\n"), 1) if not re.match(r"\s*[#;]", line)]
    found = None
    for name in names:
        word = re.compile(rf"(?<![\w-]){re.escape(name.removeprefix('@'))}(?![\w-])", re.IGNORECASE)
        found = next((number for number, line in statements if number >= (found or 0) and word.search(line)), found)
    return found
