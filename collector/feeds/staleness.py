"""When a source that should speak now and then has gone quiet."""

from driftline.schemas.times import iso, micros


def silence(stale_after: str | None, heard_at: int | None, now: int) -> str | None:
    """Why a source that has gone quiet is blind."""
    if stale_after is None or heard_at is None or now - heard_at <= micros(stale_after):
        return None
    return f"stale: nothing new since {iso(heard_at)}, which is longer than stale_after = {stale_after}"
