"""Keep a wrong clock from costing history: prune by the time that really passed, and re-date what lies ahead."""

from typing import NamedTuple

from driftline.schemas.times import CLOCK_TOLERANCE, DAY, SECOND
from driftline.store import schema
from driftline.store.schema import Connection

_YEAR = 365 * DAY
#: No release is older, so a clock that says so is the one that is wrong.
_EARLIEST = 1_767_225_600 * SECOND  # 2026-01-01

_TIME_COLUMNS = {
    "snapshots": ("taken_at", "complete_from", "heard_at"),
    "changes": ("taken_at",),
    "fields": ("taken_at",),
    "unparsed": ("taken_at",),
    "record_versions": ("taken_at",),
    "episodes": ("taken_at", "born_after", "born_at", "detected_at", "closed_at"),
    "blindness": ("taken_at", "since", "last_seen", "ended_at"),
    "applied": ("taken_at",),
    "change_sets": ("taken_at", "started_at"),
    "audit": ("happened_at",),
}
_QUIET_TIMES = ("until", "complete_from", "heard_at")


def jumped_time(connection: Connection, now: int, keep: int) -> int:
    """The total of the recent gaps between snapshots that are so unusually long that the clock may have jumped."""
    parameters = {"now": now, "keep": keep, "shortest": DAY}
    jumped: int = connection.execute(schema.sql("queries/jumped_time"), parameters).fetchall()[0][0]
    return jumped


class FutureSnapshots(NamedTuple):
    """The snapshots of a target that are dated later than now."""

    first: int
    last: int
    #: The time of the last snapshot before them, if there is one.
    preceded_at: int | None


def misdated(connection: Connection, target: str, now: int) -> FutureSnapshots | None:
    """The snapshots that were taken while the clock ran ahead. None if the present clock may be the wrong one."""
    first, last, preceded_at = connection.execute(
        "SELECT min(taken_at) FILTER (taken_at > $now), max(taken_at), max(taken_at) FILTER (taken_at <= $now) "
        "FROM store.snapshots WHERE target = $target",
        {"now": now, "target": target},
    ).fetchall()[0]
    if first is None or first - now <= CLOCK_TOLERANCE:
        return None
    would_fit = preceded_at is not None and last - first < now - preceded_at
    return FutureSnapshots(first, last, preceded_at) if would_fit or (first - now > _YEAR and now > _EARLIEST) else None


def redate(connection: Connection, target: str, future: FutureSnapshots, now: int) -> None:
    """Move all future times to just before now. They keep their order and, if there is room, their spacing."""
    floor = future.preceded_at or 0
    scale = min(1.0, (now - floor - 2) / max(1, future.last - future.first))
    parameters = {"target": target, "now": now, "last": future.last}
    connection.execute(
        "UPDATE store.episodes SET acknowledged_until = acknowledged_until - ($last - $now) "
        "WHERE target = $target AND taken_at > $now AND acknowledged_until > taken_at",
        parameters,
    )
    for table, columns in _TIME_COLUMNS.items():
        for column in columns:
            connection.execute(
                f"UPDATE store.{table} SET {column} = $now - 1 - (($last - least({column}, $last)) * $scale)::BIGINT "
                f"WHERE target = $target AND {column} > $now",
                parameters | {"scale": scale},
            )
    clamped = (f"{name} := if(quiet.{name} > taken_at, taken_at, quiet.{name})" for name in _QUIET_TIMES)
    connection.execute(
        f"UPDATE store.snapshots SET quiet = struct_update(quiet, {', '.join(clamped)}) "
        "WHERE target = ? AND quiet.until > taken_at",
        [target],
    )
    connection.execute("UPDATE store.prunings SET horizon = $1 WHERE horizon > $2", [floor or now - 1, now])
