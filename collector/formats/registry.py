"""The list of formats, and the one function that decides a file's format."""

import os
import re
from functools import cache
from importlib import import_module

from driftline.collector.formats.base import Format
from driftline.collector.formats.trees import TreeFormat
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.rules import Rules

#: Each is a module of this package that defines FORMAT. The first that claims a file has it.
NAMES = (
    "json",
    "yaml",
    "toml",
    "xml",
    "systemd",
    "mysql",
    "gitconfig",
    "ini",
    "assignments",
    "env",
    "properties",
    "sysctl",
    "ssh",
    "redis",
    "chrony",
    "logindefs",
    "keywords",
    "passwd",
    "group",
    "text",
)
_RECORD_FORMATS = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".toml": "toml"}


@cache
def format_named(name: str) -> Format:
    """A format, imported on first use because most runs need none."""
    found: Format = import_module(f"{__package__}.{name}").FORMAT
    return found


@cache
def _claims() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{name}>{format_named(name).paths})" for name in NAMES), re.DOTALL)


def format_for(path: KeyPath, text: str, rules: Rules) -> Format:
    """A watched file's format: the one that a rule names, or else by its path, or else by its text."""
    if named := rules.settings(Key(path)).format:
        return format_named(named)
    if claim := _claims().fullmatch("/".join(path)):
        return format_named(str(claim.lastgroup))
    return next(each for each in map(format_named, NAMES) if each.recognises(path[-1] if path else "", text))


def is_data_file(path: str) -> bool:
    """Whether a record is named as JSON, YAML or TOML."""
    return os.path.splitext(path)[1].lower() in _RECORD_FORMATS


def record_format(path: str) -> TreeFormat:
    """The format of a record that a person wrote. Under any other extension it is `.infra`."""
    found = format_named(_RECORD_FORMATS.get(os.path.splitext(path)[1].lower(), "infra"))
    assert isinstance(found, TreeFormat)
    return found
