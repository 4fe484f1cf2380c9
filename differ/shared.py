"""Group the findings of a fleet: the same finding on many hosts is one."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from driftline.schemas.actors import Actor
from driftline.schemas.results import Finding, TargetResult


class SharedFinding(NamedTuple):
    target: str
    #: The oldest of the findings. If there are several, its actor is what their actors have in common.
    finding: Finding
    #: Empty on a single host.
    hosts: list[str]


def shared_findings(targets: Iterable[TargetResult]) -> list[SharedFinding]:
    groups: dict[tuple[str, object], list[Finding]] = {}
    for target in targets:
        for each in target.findings:
            same = (each.key, each.kind, each.severity, each.record, each.actual, each.acknowledged, each.diff)
            groups.setdefault((target.name, same), []).append(each)
    return [
        SharedFinding(target, _representative(findings), sorted(each.host for each in findings if each.host))
        for (target, _), findings in groups.items()
    ]


def _representative(findings: list[Finding]) -> Finding:
    if len(findings) == 1:
        return findings[0]
    actor = reduce(Actor.shared_with, {finding.changed_by or Actor() for finding in findings})

    oldest = min(findings, key=lambda finding: finding.born_at)
    return replace(oldest, change_set=None, changed_by=actor if actor.name else None)


def hosts_in_words(hosts: list[str], limit: int = 3) -> str:
    """Such as `web1, web2, web3 and 40 more`."""
    if len(hosts) <= limit + 1:
        return ", ".join(hosts)
    return f"{', '.join(hosts[:limit])} and {len(hosts) - limit:,} more"
