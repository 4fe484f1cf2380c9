"""List the values that one key has across a fleet, with the hosts that have each."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from driftline.collector.layouts.registry import TRAITS
from driftline.exporter.fleet.destination import Destination
from driftline.exporter.fleet.fields import read_resources
from driftline.exporter.fleet.hosts import Host
from driftline.schemas.errors import DriftlineError, NotFound, ParseError
from driftline.schemas.fleet import BLIND, ExportedTarget, HostsWithValue, KeyValues
from driftline.schemas.keys import (
    BRACKET,
    CONTENT,
    LINK,
    TYPE,
    Key,
    KeyPath,
    Style,
    bare_name,
    is_field,
    parse_suffix,
    position,
    prefixes,
    show_key,
    show_resource,
    tokenize,
    within,
)
from driftline.schemas.nodes import ABSENT, Part
from driftline.schemas.values import by_key, decode, encode
from driftline.system.root_paths import below_root

_HIDDEN = "its value is sensitive or ignored"
_NOT_BY_FIELD = "its file is too large, does not parse, or is or was closed"


class _Answer(NamedTuple):
    """What one target of one host says of the key."""

    #: None if it lacks the key, or cannot tell.
    value: str | None = None
    unknown: str | None = None
    has_resource: bool = True


_ELSEWHERE = _Answer(unknown="it watches another folder")


def values_of(destination: Destination, hosts: Sequence[Host], text: str) -> list[KeyValues]:
    """The values of a key in each target in which some host has its resource. Raises NotFound if there is none."""
    answers: dict[tuple[str, str], dict[str, _Answer]] = defaultdict(dict)
    #: For an absolute path: the hosts that have each target, in whatever folder.
    hosts_with: dict[str, list[str]] = defaultdict(list)
    blind = {host.name: host.result.blind for host in hosts if host.result.blind}

    def ask(host: Host) -> None:
        keys = {each.result.name: _keys_in(each.layout, each.root, text) for each in host.targets}
        try:
            found = read_resources(destination, host.name, {name for each in keys.values() for name in each})
        except DriftlineError as error:
            blind[host.name] = str(error)
            return
        for target in host.targets:
            if own := keys[target.result.name]:
                shown = show_key(target.style, next(iter(own.values())))
                answers[target.result.name, shown][host.name] = _answer(target, own, found.get(target.result.name, {}))
            if text.startswith("/"):
                hosts_with[target.result.name].append(host.name)

    destination.each(ask, [host for host in hosts if host.name not in blind])
    listed = [
        _summary(target, key, dict.fromkeys(hosts_with[target], _ELSEWHERE) | by_host, blind)
        for (target, key), by_host in sorted(answers.items())
        if any(answer.has_resource for answer in by_host.values())
    ]
    if not listed:
        unseen = any(answer.unknown for by_host in answers.values() for answer in by_host.values())
        raise NotFound(
            f"no host {'that can be seen ' if blind or unseen else ''}has {text!r}, or the file that it is in"
        )
    return listed


@cache
def _keys_in(layout: str | None, root: str | None, text: str) -> dict[str, Key]:
    """The keys that a text may be in a target, by their resources as shown. Dots do not say where a resource ends."""
    if layout is None or layout not in TRAITS:
        return {}
    traits = TRAITS[layout]
    with suppress(ParseError):
        tokens = list(tokenize(traits.style, (below_root(text, traits, root, is_local=False) or "").strip("/")))
        if any(token.bare and "*" in token.text for token in tokens):
            raise DriftlineError(f"{text!r} is a pattern: give one key, such as ssh/sshd_config:PermitRootLogin")
        if traits.style is Style.DOTTED and any(token.bare and "/" in token.text for token in tokens):
            return {}  # It is a path.
        path = tuple(token.text for token in tokens)
        colon = next((index for index, token in enumerate(tokens) if token.separator == ":"), len(path))
        # Only in a tree of attributes does a key need no resource.
        cuts = range(0 if traits.is_tree else 1, len(path) + 1) if traits.style is Style.DOTTED else [colon]
        return {show_resource(traits.style, path[:cut]): Key(path[:cut], path[cut:]) for cut in cuts}
    return {}


def _answer(target: ExportedTarget, keys: Mapping[str, Key], resources: Mapping[str, str]) -> _Answer:
    answers = [_lookup(resources[name], key.attribute) for name, key in keys.items() if name in resources]
    # The top level of a tree of attributes is a resource that every key lies in.
    has_resource = any(name for name in keys if name in resources) or any(each.value for each in answers)
    for spot in target.result.blind_spots:
        place = spot.scope.replace("/", ".") if target.style is Style.DOTTED else spot.scope
        if spot.scope == "." or any(f"{name}/".startswith(f"{place}/") for name in keys):
            return _Answer(None, BLIND + spot.reason, has_resource)
    return next((each for each in answers if each != _Answer()), _Answer(has_resource=has_resource))


@cache
def _lookup(exported: str, attribute: KeyPath) -> _Answer:
    """An attribute's value among a resource's fields. Most hosts have the same fields, so the answers are cached."""
    fields: dict[KeyPath, str | None] = {parse_suffix(name): value for name, value in json.loads(exported).items()}
    for holder in (path for path in prefixes(attribute) if path in fields):
        if (value := fields[holder]) is None:
            return _Answer(unknown=_HIDDEN)
        if holder == attribute:
            return _Answer(value)
        if (part := _part_of(decode(value), attribute[len(holder) :])) is not ABSENT:
            return _Answer("null" if part is None else encode(part))
    if not attribute and TYPE in fields:
        return _Answer(f"link to {fields[LINK]}" if fields.get(LINK) else fields.get(CONTENT) or fields[TYPE])
    if is_field(attribute) and CONTENT in fields:
        return _Answer(unknown=_NOT_BY_FIELD)
    if attribute == CONTENT and fields.get(TYPE) == "file":
        return _Answer(unknown="its file is exported by field, so ask for one of those")
    return _Answer("present" if any(within(path, attribute) for path in fields) else None)


def _part_of(node: Part, path: KeyPath) -> Part:
    for segment in path:
        if isinstance(node, dict):
            node = node.get(bare_name(segment), ABSENT)
        elif isinstance(node, list):
            by_position = {position(index): element for index, element in enumerate(node)}
            list_key = segment.removeprefix(BRACKET).partition("=")[0]
            node = (by_key(node, list_key) or by_position).get(segment, ABSENT)
        else:
            return ABSENT
    return node


def _summary(target: str, key: str, answers: Mapping[str, _Answer], blind: Mapping[str, str]) -> KeyValues:
    by_value: dict[str | None, list[str]] = defaultdict(list)
    for host, answer in sorted(answers.items()):
        if answer.unknown is None:
            by_value[answer.value].append(host)
    lacking = by_value.pop(None, [])
    values = sorted(_with_hosts(by_value), key=lambda each: (-len(each.hosts), each.value))
    unknown = {host: answer.unknown for host, answer in answers.items() if answer.unknown}
    unknown |= {host: BLIND + cause for host, cause in blind.items()}
    return KeyValues(target, key, values, lacking, dict(sorted(unknown.items())))


def _with_hosts(by_value: Mapping[str | None, list[str]]) -> Iterator[HostsWithValue]:
    return (HostsWithValue(value, hosts) for value, hosts in by_value.items() if value is not None)
