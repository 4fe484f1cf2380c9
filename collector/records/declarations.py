"""A record of files that lists paths, each with only what matters about it."""

import re
import shlex
import stat
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from driftline.collector.extended.items import as_read
from driftline.collector.formats.base import Format
from driftline.collector.formats.registry import format_for, record_format
from driftline.collector.formats.trees import TreeFormat
from driftline.collector.records.base import OneFileRecord, Place, RecordReading, place_in
from driftline.collector.setup import Setup
from driftline.collector.tree.file_reader import TYPES, checksum
from driftline.collector.tree.reader import Accept
from driftline.schemas.errors import ParseError, nearest
from driftline.schemas.keys import (
    ACL,
    CAPABILITIES,
    CONTENT,
    FILE_ATTRIBUTES,
    FLAGS,
    GROUP,
    LINK,
    MODE,
    OWNER,
    TYPE,
    XATTRS,
    Key,
    KeyPath,
)
from driftline.schemas.observation import Reading, Resources
from driftline.schemas.rules import Rules
from driftline.schemas.traits import Adopter, RecordTraits
from driftline.schemas.values import NULL, UNMANAGED, Items, Node, leaves
from driftline.system.accounts import Accounts
from driftline.system.decoding import parse_file

_ATTRIBUTES = {"type": TYPE, "mode": MODE, "owner": OWNER, "group": GROUP, "link": LINK, "content": CONTENT}
_EXTENDED = {"acl": ACL, "capabilities": CAPABILITIES, "xattrs": XATTRS, "flags": FLAGS}
_NAMES = (*_ATTRIBUTES, *_EXTENDED, "sha256", "fields")
_TYPE_NAMES = {name: name for name in (*TYPES.values(), "absent")} | {"dir": "directory", "symlink": "link"}


class Declarations(NamedTuple):
    resources: Resources
    #: The bytes of each file whose content is written out in the record.
    contents: dict[KeyPath, bytes]


class DeclarationsRecord(OneFileRecord):
    def __init__(self, setup: Setup, path: str) -> None:
        super().__init__(setup, path)
        self._contents: dict[KeyPath, bytes] = {}
        self._accounts = Accounts()

    @property
    def traits(self) -> RecordTraits:
        return RecordTraits(adopter=Adopter.DECLARATIONS, is_partial=True, holds_content=True, declares_fields=True)

    def read(self, paths: Sequence[KeyPath], accept: Accept | None) -> RecordReading:
        if self._accounts.take_renamed():  # An owner that is declared by its number stands for another name now.
            self._file.forget()
        return super().read(paths, accept)

    def _load(self) -> Reading:
        resources, self._contents = load_declarations(self.path, self.setup.rules)
        for items in resources.values():
            for attribute, name_of in ((OWNER, self._accounts.user), (GROUP, self._accounts.group)):
                if re.fullmatch(r"[0-9]{1,10}", items.get(attribute, "")):
                    items[attribute] = name_of(int(items[attribute]))
        closed = (r for r, items in resources.items() if MODE in items and not int(items[MODE], 8) & stat.S_IROTH)
        return self._refuse_empty(Reading(scopes=[()], resources=resources, marked=set(map(Key, closed))))

    def _candidate_contents(self, path: KeyPath, stored: str, limit: int) -> Iterable[bytes]:
        return [self._contents[path]] if path in self._contents else []

    def locate(self, key: Key) -> Place:
        format = record_format(self.path)
        member = (
            (key.attribute[0].removeprefix("@"),) if key.attribute in FILE_ATTRIBUTES else ("fields", *key.attribute)
        )

        def find_line(text: str) -> int | None:
            spelled = next((path[0] for path in format.locate(text) if declared_path(path[0]) == key.resource), "")
            return format.line_of(text, (spelled, *member))

        return place_in(self.path, find_line)


class _Invalid(Exception):
    """A fault in a declaration. It carries the name of the offending member, and the cause."""


def look_like_declarations(path: str) -> bool:
    """Tell declarations, which are two levels deep apart from `fields`, from attributes, which are three."""
    tree = parse_file(path, record_format(path).load)
    entries = [entry for entry in tree.values() if isinstance(entry, dict)] if isinstance(tree, dict) else []
    members = [(name, value) for entry in entries for name, value in entry.items() if name not in ("fields", "xattrs")]
    named = sum(name in _NAMES for name, _ in members)
    return bool(entries) and named >= len(members) / 2 and not any(isinstance(value, dict) for _, value in members)


def load_declarations(path: str, rules: Rules) -> Declarations:
    return parse_file(path, lambda text: _parse(record_format(path), text, rules))


def declared_path(text: str) -> KeyPath:
    return tuple(name for name in text.split("/") if name not in ("", "."))


def _parse(format: TreeFormat, text: str, rules: Rules) -> Declarations:
    tree = format.load(text) or {}
    if not isinstance(tree, dict):
        raise ParseError("declarations are a map of paths, such as `srv/www: {type: directory, mode: 0755}`", 1)
    found, spelled = Declarations({}, {}), dict[KeyPath, str]()
    for name, entry in tree.items():
        path = declared_path(name)
        try:
            if ".." in path:
                raise _Invalid(None, "a declared path cannot hold `..`")
            if spelled.setdefault(path, name) != name:
                first = format.line_of(text, (spelled[path],))
                raise _Invalid(None, f"this path is already declared on line {first}")
            if entry is not None:
                found.resources[path] = _declaration(path, entry, found.contents, rules)
        except _Invalid as error:
            member, cause = error.args
            line = format.line_of(text, (name, member) if member else (name,))
            raise ParseError(f"{name!r}: {cause}", line) from None
    return found


def _declaration(path: KeyPath, entry: Node, contents: dict[KeyPath, bytes], rules: Rules) -> Items:
    if not isinstance(entry, dict):
        raise _Invalid(None, "expected a map, such as {type: file, mode: 0644}")
    items: Items = {}
    for name, value in entry.items():
        if name not in _NAMES:
            raise _Invalid(name, f"unknown attribute {name!r}{nearest(name, _NAMES)}")
        if name == "fields" and isinstance(value, dict) and value:
            items |= _fields(format_for(path, "", rules), value)
        elif name in _EXTENDED and value is not None:
            items[_EXTENDED[name]] = _extended(name, value)
        elif isinstance(value, str) and name != "fields":
            items[_ATTRIBUTES.get(name, CONTENT)] = _scalar(name, value)
            if name == "content":
                contents[path] = value.encode()
        elif value is not None:
            raise _Invalid(name, f"{name} must be {'a map' if name == 'fields' else 'one value'}")
    if LINK in items:
        items.setdefault(TYPE, "link")
    elif any(entry.get(name) is not None for name in ("content", "sha256", "fields")):
        items.setdefault(TYPE, "file")
    return items or {TYPE: UNMANAGED}


def _fields(format: Format, fields: dict[str, Node]) -> Items:
    return {
        format.declared_field(name): UNMANAGED if value == NULL else format.declared_value(value)
        for name, value in leaves(fields)
    }


def _extended(name: str, value: Node) -> str:
    """An extended attribute, which may be written as one text, as a list or, for xattrs, as a map."""
    if name == "xattrs" and isinstance(value, dict):
        value = [f"{key}={member or ''}" for key, member in value.items()]
    if isinstance(value, list):
        words = list(map(str, value))
        value = shlex.join(words) if name == "xattrs" else "\n".join(words)
    if not isinstance(value, str):
        raise _Invalid(name, f"{name} must be one value or a list")
    try:
        return as_read(_EXTENDED[name], value, Accounts())
    except ValueError as error:
        raise _Invalid(name, str(error)) from None


def _scalar(name: str, value: str) -> str:
    if name == "type":
        if value not in _TYPE_NAMES:
            raise _Invalid(name, f"unknown type {value!r}{nearest(value, _TYPE_NAMES)}")
        return _TYPE_NAMES[value]
    if name == "mode":
        if not re.fullmatch(r"(?:0o|0)?[0-7]{3,4}", value):
            raise _Invalid(name, "a mode is three or four octal digits, such as 0644")
        return f"{int(value, 8):04o}"
    if name == "sha256":
        if not re.fullmatch(r"[0-9a-fA-F]{64}", value):
            raise _Invalid(name, "a sha256 is 64 hexadecimal digits")
        return f"sha256:{value.lower()}"
    return checksum(value.encode()) if name == "content" else value
