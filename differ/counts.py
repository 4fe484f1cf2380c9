"""Count open findings. Results, the page and the metrics all get their figures here."""

from collections.abc import Iterable

from driftline.schemas.history import DRIFT_KINDS, FLAPPING_RETURNS, Episode, Snapshot
from driftline.schemas.results import Finding, TargetResult
from driftline.schemas.status import Gauges, Group, Groups
from driftline.schemas.times import from_datetime


def group_of(episode: Episode, acknowledged: bool) -> Group:
    found = episode.difference
    flapping = episode.returns >= FLAPPING_RETURNS
    return Group(found.kind, found.severity, found.in_scope, episode.returns > 0, flapping, acknowledged)


def groups_of(findings: Iterable[Finding]) -> Groups:
    groups: Groups = {}
    for found in findings:
        group = Group(found.kind, found.severity, found.in_scope, found.live_fix, found.flapping, found.acknowledged)
        add_to(groups, group, from_datetime(found.born_at))
    return groups


def add_to(groups: Groups, group: Group, born_at: int) -> None:
    number, oldest = groups.get(group, (0, born_at))
    groups[group] = number + 1, min(oldest, born_at)


def among(groups: Groups, **wanted: object) -> Groups:
    """The groups whose fields have these values."""
    return {group: found for group, found in groups.items() if all(getattr(group, f) == w for f, w in wanted.items())}


def size(groups: Groups) -> int:
    """The number of findings in some groups."""
    return sum(number for number, _ in groups.values())


def oldest_birth(groups: Groups) -> int | None:
    return min((born_at for _, born_at in groups.values()), default=None)


def drift_in(groups: Groups) -> Groups:
    return {group: found for group, found in groups.items() if group.kind != "pending"}


def counts_of(last: Snapshot | None, groups: Groups) -> dict[str, int]:
    """The `counts` of a target's result."""
    drift = drift_in(groups)
    return {
        "record": last.record_items if last else 0,
        "actual": last.actual_items if last else 0,
        "union": last.union_items if last else 0,
        "drift": size(drift),
        **{kind: size(among(groups, kind=kind)) for kind in (*DRIFT_KINDS, "pending")},
        "in_scope": size(among(drift, in_scope=True)),
        "out_of_scope": size(among(drift, in_scope=False)),
    }


def gauges_of(result: TargetResult) -> Gauges:
    """The gauges of a single run, which has no counters."""
    return Gauges(
        name=result.name,
        host=result.host or None,
        groups=groups_of(result.findings),
        record_items=result.counts["record"],
        actual_items=result.counts["actual"],
        blind_spots=len(result.blind_spots),
        up=result.error is None and all(spot.scope != "." for spot in result.blind_spots),
        last_success=from_datetime(result.last_success_at) if result.last_success_at else None,
    )
