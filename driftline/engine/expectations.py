"""Work out when a target counts as stale, and when its drift counts as detected late."""

from driftline.collector.layouts.registry import is_polled
from driftline.schemas.config import Target
from driftline.schemas.status import Expectations
from driftline.schemas.times import seconds


def expectations_of(target: Target, is_tree: bool, rescan_every: str) -> Expectations:
    """By default a target is stale after three missed scans.

    Detection is late after two polling intervals or, in a tree, after a minute.
    """
    stale_after = delay = None
    if is_polled(target):
        stale_after, delay = 3 * seconds(target.every) + seconds(target.timeout), 2 * seconds(target.every)
    elif is_tree:
        stale_after, delay = 3 * seconds(rescan_every) + 60, 60.0
    return Expectations(
        seconds(target.stale_after) if target.stale_after else stale_after,
        seconds(target.delay_objective) if target.delay_objective else delay,
    )
