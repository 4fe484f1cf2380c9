"""How new values are spelled in each format of record, and how a file's own encoding is kept."""

import json
import re
from typing import Any, NamedTuple

import yaml

from driftline.schemas.errors import SkipFinding
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import JSON_LITERAL, Node, plain_text
from driftline.system.decoding import encoding_of, file_text

_BARE = re.compile(r"[\w/][\w./@+-]*(?::[\w./@+-]+)*|-[0-9][0-9.]*")
_NAME = re.compile(r"\w[\w./@+-]*")
_INFRA_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


class Quoted(str):
    """Text that its source marks as text. Driftline takes "1" for 1, but the file's other readers may not."""

    __slots__ = ()


def editable(data: bytes) -> str:
    if (text := file_text(data)) is None:
        raise SkipFinding("it is not a text file that can be edited")
    return plain_text(text)


def saved_like(original: bytes, text: str) -> bytes:
    """With the encoding, the BOM and the line ends of the original."""
    old = file_text(original) or ""
    text = text.replace("\n", "\r\n") if 2 * old.count("\r\n") > old.count("\n") else text
    return ("\ufeff" * old.startswith("\ufeff") + text).encode(encoding_of(original), "surrogateescape")


class ValueWriter(NamedTuple):
    format: str

    def value(self, node: Node, like: str, indent: str = "") -> str:
        """On one line, and quoted if what it replaces was."""
        if isinstance(node, dict):
            return "{" + ", ".join(self.member(name, member, None) for name, member in node.items()) + "}"
        if isinstance(node, list):
            return "[" + ", ".join(self.value(element, "") for element in node) + "]"
        if node is None:
            return "null"
        lines = node.removesuffix("\n").split("\n")
        if self.format == "yaml" and like.startswith("|") and node[:1].strip() and lines[-1] and _plain(lines):
            return "\n".join(["|" if node.endswith("\n") else "|-", *(line and f"{indent}  {line}" for line in lines)])
        if like.startswith("'") and "'" not in node and node.isprintable():
            return f"'{node}'"
        bare = (JSON_LITERAL if self.format == "json" else _BARE).fullmatch(node) and node.lower() != "null"
        return node if bare and not like.startswith(('"', "'")) and not isinstance(node, Quoted) else self._quoted(node)

    def member(self, name: str | None, node: Node, indent: str | None, like: str = "") -> str:
        """With an indent, a YAML map is written as a block."""
        if self.format == "yaml" and indent is not None and isinstance(node, dict) and node:
            inner = indent if name is None else f"{indent}  "
            block = f"\n{inner}".join(self.member(*entry, inner) for entry in node.items())
            return block if name is None else f"{self._name(name)}:\n{inner}{block}"
        assignment = "" if name is None else self._name(name) + (" = " if self.format == "infra" else ": ")
        return assignment + self.value(node, like)

    def resource(self, path: KeyPath, body: dict[str, Node]) -> str:
        lines = "".join(f"  {self.member(name, node, None)}\n" for name, node in body.items())
        return f"\nresource {self._name(path[0])} {self._quoted(path[1])} {{\n{lines}}}\n"

    def _name(self, name: str) -> str:
        return name if self.format != "json" and _NAME.fullmatch(name) else self._quoted(name)

    def _quoted(self, text: str) -> str:
        if self.format == "yaml":
            return yaml.safe_dump(str(text), default_style='"', allow_unicode=True, width=1 << 30).rstrip("\n")
        if self.format == "json":
            return json.dumps(text, ensure_ascii=False)
        return '"' + "".join(_INFRA_ESCAPES.get(c) or (c if c >= " " else f"\\u{ord(c):04x}") for c in text) + '"'


def _plain(lines: list[str]) -> bool:
    return all(line.expandtabs().isprintable() for line in lines)


def toml_value(node: Node, like: object) -> Any:
    import tomlkit

    if isinstance(node, dict):
        return {name: toml_value(member, None) for name, member in node.items()}
    if isinstance(node, list):
        return [toml_value(element, None) for element in node]
    if node is None:
        raise SkipFinding("TOML has no null")
    is_text = isinstance(like, str) or isinstance(node, Quoted)
    return tomlkit.value(node) if JSON_LITERAL.fullmatch(node) and not is_text else str(node)
