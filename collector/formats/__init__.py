"""The table of file formats. Each module parses one, and raises nothing but ParseError."""

import os
import re
from collections.abc import Callable
from importlib import import_module

from driftline.collector.formats.fields import Fields, Spots, from_tree
from driftline.collector.formats.fields import field_path as field_path
from driftline.schemas.errors import ParseError
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

#: Each format with the paths that have it. The first match wins.
_BY_PATH = {
    "json": r".*\.(?:json|jsonld|tfstate)",
    "yaml": r".*\.ya?ml",
    "toml": r".*\.toml",
    "xml": r".*\.(?:xml|plist)|(?:.*/)?(?:dbus-1|fonts)/.*\.conf",
    "systemd": r".*\.(?:service|socket|timer|mount|automount|swap|target|path|slice|network|netdev|link|nspawn)"
    r"|(?:.*/)?systemd/.*\.conf|.*\.(?:service|socket|timer)\.d/[^/]*\.conf",
    "ini": r".*\.(?:ini|cnf|repo|desktop)|(?:.*/)?\.?gitconfig",
    "env": r".*\.env|(?:.*/)?(?:\.env\.[^/]*|environment|os-release|(?:default|sysconfig)/[^/.]*)",
    "properties": r".*\.properties",
    "sysctl": r"(?:.*/)?(?:sysctl\.conf|sysctl\.d/[^/]*\.conf)",
    "keywords": r"(?:.*/)?(?:sshd?_config|sshd?_config\.d/[^/]*|\.ssh/config|login\.defs|redis\.conf|chrony\.conf)",
    "passwd": r"(?:|.*/?etc/)passwd-?",
    "group": r"(?:|.*/?etc/)group-?",
}
_MODULES = {"systemd": "ini", "passwd": "accounts", "group": "accounts"}
TREES = ("json", "yaml", "toml")
_MATCH_PATH = re.compile("|".join(f"(?P<{name}>{paths})" for name, paths in _BY_PATH.items()), re.DOTALL).fullmatch
_FIRST_STATEMENT = re.compile(r"^[ \t]*([^\s#;].*)", re.MULTILINE)


def guess(path: KeyPath, text: str) -> str:
    """By name, and for `.conf` and `.cfg`, which say nothing, by the first statement."""
    if match := _MATCH_PATH("/".join(path)):
        return str(match.lastgroup)
    if path and path[-1].endswith((".conf", ".cfg")) and (first := _FIRST_STATEMENT.search(text)):
        if re.fullmatch(r"\[[^\]]+\]\s*", first[1]):
            return "ini"
        lines = _FIRST_STATEMENT.findall(text)
        if all(re.fullmatch(r"[A-Za-z_][\w.-]*\s*=(?!=).*[^\\{(]|[A-Za-z_][\w.-]*\s+=\s*", line) for line in lines):
            return "ini"
        if first[1].startswith("<?xml"):
            return "xml"
    return "text"


def _function(format_name: str, name: str) -> Callable[[str], object]:
    """Parsers are imported on first use, because most runs need none."""
    function: Callable[[str], object] = getattr(
        import_module(f"{__name__}.{_MODULES.get(format_name, format_name)}"), name
    )
    return function


def parse(format_name: str, text: str) -> Fields | None:
    """A file's fields; None for plain text."""
    if format_name == "text":
        return None
    if format_name in TREES:
        return from_tree(load_tree(format_name, text))
    fields = _function(format_name, f"parse_{format_name}")(text)
    assert isinstance(fields, Fields)
    return fields


def of_record(path: str) -> str:
    extension = os.path.splitext(path)[1].lower()
    return {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".toml": "toml"}.get(extension, "infra")


def load_tree(format_name: str, text: str) -> Node:
    if format_name not in TREES:
        raise ParseError("this record must be a .yaml, .json or .toml file")
    tree: Node = _function(format_name, "load")(text)  # type: ignore[assignment]
    return tree


def locate(format_name: str, text: str) -> Spots:
    """Where each key of a record stands."""
    spots = _function(format_name, "locate")(text)
    assert isinstance(spots, dict)
    return spots


def line_of(format_name: str, text: str, path: KeyPath) -> int | None:
    """The line of a key, or else of the nearest key above it."""
    spots = locate(format_name, text)
    return next((spots[path[:n]].line for n in range(len(path), 0, -1) if path[:n] in spots), None)
