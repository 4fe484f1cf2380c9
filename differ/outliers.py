"""Find the few hosts whose value differs from the one that most of their peers have."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from driftline.schemas.fleet import Outlier

FEWEST_PEERS = 5
_PRESENT = "present"
_WHOLE_TEXT = ":@content"
_NUMBERS = re.compile(r"[0-9a-f]*[0-9][0-9a-f]*")


class Peer(NamedTuple):
    """One target of one host."""

    host: str
    #: Each resource's fields, as JSON.
    resources: Mapping[str, str]
    #: The places that it cannot read.
    blind_scopes: Collection[str]

    def sees(self, resource: str) -> bool:
        return not any(resource == scope or resource.startswith(f"{scope}/") for scope in self.blind_scopes)


class _Dissent(NamedTuple):
    """A vote in which some hosts differ from a large majority."""

    #: The folder of a resource, or the resource of a field.
    parent: str
    key: str
    hosts_by_value: Mapping[str | None, list[str]]
    usual: str | None

    @property
    def hosts(self) -> list[str]:
        return [host for value, hosts in self.hosts_by_value.items() if value != self.usual for host in hosts]

    @property
    def voters(self) -> int:
        return sum(map(len, self.hosts_by_value.values()))


def outliers_among(peers: Sequence[Peer], target: str, labels: dict[str, str]) -> Iterator[Outlier]:
    for dissent in _without_personal(list(_dissents(peers))):
        for value, hosts in dissent.hosts_by_value.items():
            if value != dissent.usual:
                yield Outlier(
                    target=target,
                    key=dissent.key,
                    value=value,
                    hosts=sorted(hosts),
                    usual=dissent.usual,
                    agreeing=len(dissent.hosts_by_value[dissent.usual]),
                    of=dissent.voters,
                    labels=labels,
                )


def _dissents(peers: Sequence[Peer]) -> Iterator[_Dissent]:
    everyone = [peer.host for peer in peers]
    variants: dict[str, dict[str, list[str]]] = {}
    for peer in peers:
        for resource, fields in peer.resources.items():
            if not peer.blind_scopes or peer.sees(resource):
                variants.setdefault(resource, {}).setdefault(fields, []).append(peer.host)
    partly_blind = [peer for peer in peers if peer.blind_scopes]
    whole: set[tuple[str, tuple[str, ...]]] = set()
    for resource, by_fields in sorted(variants.items()):
        if len(holders := [host for hosts in by_fields.values() for host in hosts]) < len(peers):
            counted = {*holders, *(peer.host for peer in partly_blind if not peer.sees(resource))}
            votes = {_PRESENT: holders, None: [host for host in everyone if host not in counted]}
            for dissent in _counted(folder := resource.rpartition("/")[0], resource, votes):
                whole.add((resource, hosts := tuple(sorted(dissent.hosts))))
                if (folder, hosts) not in whole:  # A folder stands for all that is in it.
                    yield dissent
        if len(by_fields) > 1:
            yield from _of_fields(resource, [(json.loads(fields), hosts) for fields, hosts in by_fields.items()])


def _of_fields(resource: str, variants: Sequence[tuple[dict[str, str | None], list[str]]]) -> Iterator[_Dissent]:
    """A host has no vote on what is sealed there, nor on the fields of a file that it could only read whole."""
    votes: dict[str, dict[str | None, list[str]]] = {}
    for fields, hosts in variants:
        for name, value in fields.items():
            if value is not None:
                votes.setdefault(name, {}).setdefault(value, []).extend(hosts)
    holders = sum(len(hosts) for _, hosts in variants)
    for name, by_value in votes.items():
        if sum(map(len, by_value.values())) < holders:
            by_value[None] = [
                host
                for fields, hosts in variants
                if name not in fields and (_WHOLE_TEXT not in fields or name.startswith(":@"))
                for host in hosts
            ]
        yield from _counted(resource, resource + name if resource else name.removeprefix("."), by_value)


def _counted(parent: str, key: str, votes: Mapping[str | None, list[str]]) -> Iterator[_Dissent]:
    usual = max(votes, key=lambda value: len(votes[value]))
    dissent = _Dissent(parent, key, {value: hosts for value, hosts in votes.items() if hosts}, usual)
    if dissent.voters >= FEWEST_PEERS and 4 * dissent.voters <= 5 * len(votes[usual]) < 5 * dissent.voters:
        yield dissent


def _without_personal(dissents: list[_Dissent]) -> Iterator[_Dissent]:
    """Leave out the keys of which each host has its own, such as its address in /etc/hosts, or its certificate."""
    added = [dissent for dissent in dissents if dissent.usual is None]
    shapes = {dissent.key: _shape(dissent) for dissent in added}
    hosts_by_shape: dict[str, set[str]] = {}
    for dissent in added:
        hosts_by_shape.setdefault(shapes[dissent.key], set()).update(dissent.hosts)
    added = [dissent for dissent in added if 5 * len(hosts_by_shape[shapes[dissent.key]]) < 4 * dissent.voters]
    # Names may have nothing in common. Then only a host with more of its own than the others stands out.
    counts: dict[str, Counter[str]] = {}
    for dissent in added:
        counts.setdefault(dissent.parent, Counter()).update(dissent.hosts)
    typical = {parent: sorted(own.values())[len(own) // 2] for parent, own in counts.items()}
    for dissent in added:
        own = counts[dissent.parent]
        if 5 * len(own) < 4 * dissent.voters or any(own[host] > typical[dissent.parent] for host in dissent.hosts):
            yield dissent
    yield from (dissent for dissent in dissents if dissent.usual is not None)


def _shape(dissent: _Dissent) -> str:
    """A key without its numbers and the name of its host."""
    return _NUMBERS.sub("#", dissent.key.replace(dissent.hosts[0].partition(".")[0], "*"))
