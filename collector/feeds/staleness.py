"""Decide when a target is stale because its source has given nothing new for too long."""

from driftline.schemas.times import iso, micros


def silence(stale_after: str | None, heard_at: int | None, now: int) -> str | None:
    """The reason to show if the last input, at `heard_at`, is older than `stale_after`. Otherwise None."""
    if stale_after is None or heard_at is None or now - heard_at <= micros(stale_after):
        return None
    return f"stale: nothing new since {iso(heard_at)}, which is longer than stale_after = {stale_after}"
