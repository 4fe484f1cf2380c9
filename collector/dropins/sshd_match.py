"""Which connections one of sshd's `Match` blocks holds for."""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import IntEnum

#: What a block asks of a connection: each attribute, in lower case, with its list of patterns.
Criteria = list[tuple[str, list[str]]]
#: For some attributes, all the values that the connections in question can have.
Connections = Mapping[str, Sequence[str]]

#: Every connection has a value for these. One that is in no routing domain has none for `rdomain`.
_ALWAYS_KNOWN = ("user", "group", "host", "address", "localaddress", "version")
_ANYTHING = re.compile(r"\*+\??\**|\?\*+")
_WHOLE_FAMILY = {"0.0.0.0/0": re.compile(r"\*(?:\.\*){1,3}"), "::/0": re.compile(r"\*:\*")}
_ARGUMENT = re.compile(r"""(?:\\["'\\ ]|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^ \t])+""")
_QUOTING = re.compile(r"""\\(["'\\ ])|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""")


class Reach(IntEnum):
    SOME = 0
    #: All but a few that it names, or all of one address family.
    MOST = 1
    ALL = 2


def arguments(text: str) -> list[str]:
    """The words that sshd makes of a value, without their quotes and escapes."""
    return [_QUOTING.sub(_unquoted, word) for word in _ARGUMENT.findall(text)]


def _unquoted(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"""\\(["'\\])""", r"\1", match[2] or match[3] or "")


def criteria_of(blocks: Sequence[str]) -> Criteria:
    """The criteria of a field's blocks, which are given as `Match` and its value in turn. `Match all` has none."""
    criteria: Criteria = []
    for value in blocks[1::2]:
        words = iter(part for word in arguments(value) for part in word.split("=", 1) if part)
        for attribute in map(str.lower, words):
            if attribute.startswith("#"):
                break
            if attribute == "invalid-user":
                criteria.append((attribute, []))
            elif attribute != "all":
                criteria.append((attribute, next(words, "").split(",")))
    return criteria


def named_connections(criteria: Criteria) -> Connections:
    """The values that criteria spell out, for each attribute that has no wildcard, network or exception."""
    return {attribute: patterns for attribute, patterns in criteria if not re.search(r"[*?!/]", "".join(patterns))}


def reach(criteria: Criteria, connections: Connections) -> Reach:
    """For how many of these connections all the criteria hold."""
    reaches = (_reach_of(attribute, patterns, connections.get(attribute)) for attribute, patterns in criteria)
    return min(reaches, default=Reach.ALL)


def _reach_of(attribute: str, patterns: list[str], values: Sequence[str] | None) -> Reach:
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    excepted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    if values:
        fits = all(_is_listed(value, wanted) and not _is_listed(value, excepted) for value in values)
        return Reach.ALL if fits else Reach.SOME
    if attribute not in _ALWAYS_KNOWN or any(map(_ANYTHING.fullmatch, excepted)):
        return Reach.SOME
    families = _whole_families(wanted) if attribute.endswith("address") else 0
    if families == len(_WHOLE_FAMILY) or any(map(_ANYTHING.fullmatch, wanted)):
        return Reach.MOST if excepted else Reach.ALL
    return Reach.MOST if families else Reach.SOME


def _is_listed(value: str, patterns: list[str]) -> bool:
    for pattern in patterns:
        if re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), value):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(value) in ipaddress.ip_network(pattern):
                return True
    return False


def _whole_families(patterns: list[str]) -> int:
    """How many of IPv4 and IPv6 the patterns cover whole."""
    version_4, version_6 = list[ipaddress.IPv4Network](), list[ipaddress.IPv6Network]()
    for pattern in patterns:
        network = next((whole for whole, glob in _WHOLE_FAMILY.items() if glob.fullmatch(pattern)), pattern)
        with suppress(ValueError):
            if ":" in network:
                version_6.append(ipaddress.IPv6Network(network))
            else:
                version_4.append(ipaddress.IPv4Network(network))
    covered = [*ipaddress.collapse_addresses(version_4), *ipaddress.collapse_addresses(version_6)]
    return sum(str(network) in _WHOLE_FAMILY for network in covered)
