"""How long a fleet believes what a host last saw of a target. A fresh export is no proof of a fresh look."""

from msgspec.structs import replace

from driftline.collector.layouts.registry import is_fed
from driftline.engine.expectations import expectations_of
from driftline.schemas.config import Target
from driftline.schemas.fleet import ExportedTarget
from driftline.schemas.times import DAY, SECOND, from_datetime
from driftline.service.freshness import unless_stale
from driftline.system.durations import show_duration

#: Nothing says how often a target that is fed gets its input, unless it has a `stale_after`.
_FED_FOR = 7 * DAY / SECOND


def with_shelf_life(exported: ExportedTarget, target: Target | None, silent_after: float | None) -> ExportedTarget:
    """Say when a target was last seen, and how long that holds. `silent_after` is None if a daemon minds that."""
    result = exported.result
    if target is None or target.stale_after:
        return exported
    if is_fed(target):
        seen_at, limit = result.last_success_at, max(_FED_FOR, silent_after or 0)
    elif silent_after is not None:
        own_limit = expectations_of(target, target.actual is not None, target.rescan_every).stale_after
        seen_at, limit = result.last_snapshot_at, max(silent_after, own_limit or 0)
    else:
        return exported
    return replace(exported, seen_at=from_datetime(seen_at) if seen_at else None, unseen_after=limit)


def unless_too_old(exported: ExportedTarget, now: int) -> ExportedTarget:
    if exported.stale_after:
        return replace(exported, result=unless_stale(exported.result, exported.stale_after))
    if exported.seen_at is None or exported.unseen_after is None:
        return exported
    age = (now - exported.seen_at) / SECOND
    if age <= exported.unseen_after:
        return exported
    cause = f"stale: it was last seen {show_duration(age)} ago. Scan or feed it before the export, or set stale_after"
    return replace(exported, result=exported.result.blinded(cause))
