"""When a stored result is too old to be called clean. With no daemon to notice that, its reader must."""

from msgspec.structs import replace

from driftline.collector.feeds.staleness import silence
from driftline.collector.layouts.registry import is_fed
from driftline.engine.expectations import expectations_of
from driftline.schemas.config import Target
from driftline.schemas.results import TargetResult
from driftline.schemas.times import CLOCK_TOLERANCE, SECOND, from_datetime, iso
from driftline.schemas.traits import LayoutTraits
from driftline.system.clock import now
from driftline.system.durations import show_duration


def unless_stale(result: TargetResult, stale_after: str | None) -> TargetResult:
    heard_at = from_datetime(result.last_success_at) if result.last_success_at else None
    cause = silence(stale_after, heard_at, now())
    return result if cause is None else result.blinded(cause)


def unless_misdated(result: TargetResult) -> TargetResult:
    """A result from the future has no age, so nothing says that it is fresh."""
    taken_at = from_datetime(result.last_snapshot_at) if result.last_snapshot_at else 0
    if taken_at <= now() + CLOCK_TOLERANCE:
        return result
    return result.blinded(f"the last snapshot is dated {iso(taken_at)}, in the future: check the clock, then scan")


def without_daemon(result: TargetResult, target: Target, layout: LayoutTraits, rescan_every: str) -> TargetResult:
    """The result of a target whose daemon is gone: with a warning at once, and blind past its stale limit."""
    if is_fed(target) or result.last_snapshot_at is None:
        return result
    age = (now() - from_datetime(result.last_snapshot_at)) / SECOND
    cause = f"the daemon is not running: this is what it saw {show_duration(max(0, age))} ago"
    limit = expectations_of(target, layout.is_tree, rescan_every).stale_after
    if limit is not None and age > limit:
        return result.blinded(cause)
    return replace(result, warnings=(cause, *result.warnings))
