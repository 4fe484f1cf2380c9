"""Find the file and line at which a record declares a key."""

import os

from driftline.collector.formats.base import Format
from driftline.collector.formats.registry import format_for, record_format
from driftline.collector.layouts.declarations import declared_path
from driftline.collector.source import Setup
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import FILE_ATTRIBUTES, Key, KeyPath, bare_name, printable
from driftline.schemas.layouts import ATTRIBUTES, FILES
from driftline.schemas.rules import Rules
from driftline.system.decoding import parse_file


def record_place(setup: Setup, rules: Rules, key: Key) -> tuple[str, int | None]:
    record = setup.target.record
    if record is None:
        return "the baseline" if os.path.exists(setup.state.baseline(setup.name)) else "the input", None
    in_golden = setup.layout == FILES and os.path.isdir(record)
    path = os.path.join(record, *key.resource) if in_golden else record
    names = tuple(map(bare_name, key.attribute))
    try:
        if in_golden:
            is_field = names and key.attribute not in FILE_ATTRIBUTES
            line = (
                parse_file(path, lambda text: format_for(key.resource, text, rules).line_of(text, key.attribute))
                if is_field
                else None
            )
        elif setup.layout == FILES:
            line = parse_file(path, lambda text: _declaration_line(record_format(path), text, key, names))
        elif setup.layout == ATTRIBUTES:
            line = parse_file(path, lambda text: record_format(path).line_of(text, key.resource + names))
        else:
            line = None
    except DriftlineError:
        line = None
    return printable(path), line


def _declaration_line(format: Format, text: str, key: Key, names: KeyPath) -> int | None:
    spelled = next((p[0] for p in format.locate(text) if declared_path(p[0]) == key.resource), "")
    member = (names[0].removeprefix("@"),) if key.attribute in FILE_ATTRIBUTES else ("fields", *names)
    return format.line_of(text, (spelled, *member))
