"""Find the few hosts whose value differs from the one that most of their peers have."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from statistics import median_high
from typing import NamedTuple

from driftline.schemas.fleet import Outlier

FEWEST_PEERS = 5
#: The share of hosts that must agree on a value before the others count as outliers.
MAJORITY = Fraction(4, 5)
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


class _Vote(NamedTuple):
    """The values that the hosts have at one key, where a large majority agrees and a few hosts do not."""

    #: The folder of a resource, or the resource of a field.
    parent: str
    key: str
    hosts_by_value: Mapping[str | None, list[str]]
    usual: str | None

    @property
    def outliers(self) -> list[str]:
        return [host for value, hosts in self.hosts_by_value.items() if value != self.usual for host in hosts]

    @property
    def voters(self) -> int:
        return sum(map(len, self.hosts_by_value.values()))


def outliers_among(peers: Sequence[Peer], target: str, labels: dict[str, str]) -> Iterator[Outlier]:
    for vote in _without_per_host_keys(list(_split_votes(peers))):
        for value, hosts in vote.hosts_by_value.items():
            if value != vote.usual:
                yield Outlier(
                    target=target,
                    key=vote.key,
                    value=value,
                    hosts=sorted(hosts),
                    usual=vote.usual,
                    agreeing=len(vote.hosts_by_value[vote.usual]),
                    of=vote.voters,
                    labels=labels,
                )


def _split_votes(peers: Sequence[Peer]) -> Iterator[_Vote]:
    everyone = [peer.host for peer in peers]
    variants: dict[str, dict[str, list[str]]] = {}
    for peer in peers:
        for resource, fields in peer.resources.items():
            if not peer.blind_scopes or peer.sees(resource):
                variants.setdefault(resource, {}).setdefault(fields, []).append(peer.host)
    partly_blind = [peer for peer in peers if peer.blind_scopes]
    # The resources that only a few hosts have or lack, each with those hosts.
    reported: set[tuple[str, tuple[str, ...]]] = set()
    for resource, by_fields in sorted(variants.items()):
        holders = [host for hosts in by_fields.values() for host in hosts]
        if len(holders) < len(peers):
            folder = resource.rpartition("/")[0]
            counted = {*holders, *(peer.host for peer in partly_blind if not peer.sees(resource))}
            votes = {_PRESENT: holders, None: [host for host in everyone if host not in counted]}
            for vote in _if_split(folder, resource, votes):
                hosts = tuple(sorted(vote.outliers))
                reported.add((resource, hosts))
                if (folder, hosts) not in reported:  # A folder stands for all that is in it.
                    yield vote
        if len(by_fields) > 1:
            yield from _of_fields(resource, [(json.loads(fields), hosts) for fields, hosts in by_fields.items()])


def _of_fields(resource: str, variants: Sequence[tuple[dict[str, str | None], list[str]]]) -> Iterator[_Vote]:
    """Vote on each field. A host does not vote on its secrets, nor on the fields of a file that it could not parse."""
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
        yield from _if_split(resource, resource + name if resource else name.removeprefix("."), by_value)


def _if_split(parent: str, key: str, votes: Mapping[str | None, list[str]]) -> Iterator[_Vote]:
    """Yield the vote on a key if enough hosts take part, and most of them but not all agree."""
    usual = max(votes, key=lambda value: len(votes[value]))
    vote = _Vote(parent, key, {value: hosts for value, hosts in votes.items() if hosts}, usual)
    if vote.voters >= FEWEST_PEERS and MAJORITY <= Fraction(len(votes[usual]), vote.voters) < 1:
        yield vote


def _without_per_host_keys(votes: list[_Vote]) -> Iterator[_Vote]:
    """Leave out the keys of which each host has its own, such as its address in /etc/hosts, or its certificate."""
    added = [vote for vote in votes if vote.usual is None]
    shapes = {vote.key: _shape(vote) for vote in added}
    hosts_by_shape: dict[str, set[str]] = {}
    for vote in added:
        hosts_by_shape.setdefault(shapes[vote.key], set()).update(vote.outliers)
    added = [vote for vote in added if len(hosts_by_shape[shapes[vote.key]]) < MAJORITY * vote.voters]
    # Per-host keys may have no shape in common. If most hosts have keys of their own under one parent, only a host
    # with more of them than is typical stands out.
    counts: dict[str, Counter[str]] = {}
    for vote in added:
        counts.setdefault(vote.parent, Counter()).update(vote.outliers)
    typical = {parent: median_high(own.values()) for parent, own in counts.items()}
    for vote in added:
        own = counts[vote.parent]
        if len(own) < MAJORITY * vote.voters or any(own[host] > typical[vote.parent] for host in vote.outliers):
            yield vote
    yield from (vote for vote in votes if vote.usual is not None)


def _shape(vote: _Vote) -> str:
    """A key without its numbers and the name of its host."""
    return _NUMBERS.sub("#", vote.key.replace(vote.outliers[0].partition(".")[0], "*"))
