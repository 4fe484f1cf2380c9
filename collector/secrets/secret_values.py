"""Guess whether the value of one item or field is a secret, by its name, its sections and its look."""

from collections.abc import Mapping
from functools import lru_cache

from driftline.collector.formats.base import Format
from driftline.collector.secrets.detection import looks_secret, secrets_in
from driftline.collector.secrets.names import (
    has_secret_keywords,
    has_secret_word,
    is_about_secrets,
    is_plain_word,
    is_reference,
    is_secret_name,
    is_secret_only_by_key,
    is_secret_section,
    is_setting,
    is_trivial,
)
from driftline.schemas.keys import Key, bare_name
from driftline.schemas.traits import LayoutTraits, Unit
from driftline.schemas.values import Node, holds_secret

# In {name: DB_PASSWORD, value: hunter2} the secret's name is a sibling's value.
_VALUE_FIELDS = frozenset(("value", "@value", "#text", "setting"))
_NAME_FIELDS = ("name", "@name", "key", "@key")
PAIRED_FIELDS = (*_NAME_FIELDS, *_VALUE_FIELDS)


def seems_secret(
    layout: LayoutTraits, format: Format | None, key: Key, node: Node, siblings: Mapping[str, Node]
) -> bool:
    """Whether a value seems to be a secret. `format` is that of the file of which it is a field, if it is one."""
    if not isinstance(node, str | list):
        return False
    names_are_data = format is not None and format.names_are_data
    path = key.attribute if layout.whole_resources else key.resource + key.attribute
    has_telling_name = names_are_data or any(map(_may_name_a_secret, path))
    if not has_telling_name and not (isinstance(node, str) and looks_secret(node)):
        return False
    if isinstance(node, str) and is_trivial(node):
        return False
    if isinstance(node, list) and any(isinstance(element, dict) for element in node):
        return False  # Its members are judged by their own names.
    *sections, name = [bare_name(segment) for segment in path if not bare_name(segment).startswith("\0")] or [""]
    if name in _VALUE_FIELDS:
        paired_names = (value for field in _NAME_FIELDS if isinstance(value := siblings.get(field), str))
        name = next(paired_names, (sections or key.resource or [name])[-1])
    elif name in _NAME_FIELDS and any(siblings.get(field) is not None for field in _VALUE_FIELDS):
        name = ""
    if format is not None and names_are_data:
        return isinstance(node, str) and _is_secret_line(format, name, node)
    return _is_secret_setting(sections, name, node, is_in_file=layout.unit is Unit.FILE)


def is_secret_flag(node: Node) -> bool:
    """Whether an argument announces a secret, as in ["--password", "hunter2"]."""
    return isinstance(node, str) and node.startswith("-") and "=" not in node and is_secret_name(node)


@lru_cache(maxsize=16384)
def _may_name_a_secret(segment: str) -> bool:
    """Whether a name may make a value secret: by a word of its own, or by standing beside another name."""
    return has_secret_word(segment) or bare_name(segment) in _VALUE_FIELDS


def _is_secret_setting(sections: list[str], name: str, node: Node, is_in_file: bool) -> bool:
    with_section = "_".join((*sections[-1:], name))
    if isinstance(node, str) and looks_secret(node, with_section):
        return True
    has_secret_name = (
        is_secret_name(name)
        or (is_secret_name(with_section) and not any(map(is_about_secrets, sections[-1:])))
        or any(is_secret_section(section, name) for section in sections)
    )
    if not has_secret_name or not isinstance(node, str):
        return has_secret_name
    if is_setting(with_section, node):
        return False
    if is_in_file:
        # What is sealed of a file cannot be restored once it is edited, so a file's value needs more evidence.
        return not (is_reference(node) or (is_secret_only_by_key(name) and is_plain_word(node)))
    return True


def _is_secret_line(format: Format, name: str, value: str) -> bool:
    """Judge a field as its line of text would be, because its name may be data, as `passwd` is in nsswitch.conf."""
    if holds_secret(value):  # Its secrets are masked already.
        return False
    if name == "password" or looks_secret(value, name):
        return True
    return has_secret_word(name) and bool(secrets_in(f"{name} {value}", has_secret_keywords(format.name)))
