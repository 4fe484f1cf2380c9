"""The figures of a report, each from one query over the history."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from driftline.schemas import report
from driftline.schemas.errors import DriftlineError
from driftline.schemas.times import DAY, HOUR, Period, iso, to_datetime
from driftline.store.reader import History

T = TypeVar("T")

_SCHEDULES = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 30 * DAY}


def build_report(history: History, targets: Sequence[str], period: Period, now: int) -> report.Report:
    """Build the report of a period. If that starts before the history does, or ends in the future, it is shortened."""
    since, until = period.since, min(period.until, now)
    if since > until:
        raise DriftlineError(f"the period starts in the future, at {iso(since)}")
    # Only the days that begin in the period count, so that a week has seven.
    start = history.start(list(targets))
    next_midnight = since + -since % DAY
    first_day = min(max(next_midnight, start), until)
    since = min(max(since, start), until)

    def query(name: str, kind: type[T], **more: Any) -> list[T]:
        # A host's clock may be ahead, so a period without an end takes in rows that are later than now.
        table = history.named(name, targets=list(targets), since=since, until=until, cutoff=period.until, **more)
        return [msgspec.convert(record, kind) for record in table.records()]

    daily = query("daily", report.Day, first_day=first_day)
    spreads = {row.of: row for row in query("spreads", report.NamedSpread)}
    detection_delay, in_scope_delay, time_to_close = (
        msgspec.convert(spreads[name], report.Spread, from_attributes=True) for name in ("delay", "in_scope", "close")
    )
    return report.Report(
        since=to_datetime(since),
        until=to_datetime(until),
        targets=list(targets),
        daily=daily,
        item_days=report.ItemDays(sum(day.open_total for day in daily), sum(day.open_in_scope for day in daily)),
        episodes=query("episodes", report.EpisodeCounts)[0],
        detection_delay=detection_delay,
        detection_delay_in_scope=in_scope_delay,
        time_to_close=time_to_close,
        reverts=query("reverts", report.Reverts)[0],
        worst_resources=query("worst_resources", report.WorstResource),
        coverage=query(
            "coverage",
            report.TargetCoverage,
            silent_targets=[target for target, periods in history.silences.items() for _ in periods],
            silent_from=[each.since for periods in history.silences.values() for each in periods],
            silent_to=[each.until for periods in history.silences.values() for each in periods],
        ),
        schedules=[
            query("schedule", report.Schedule, every=name, period=period)[0] for name, period in _SCHEDULES.items()
        ],
        fleet=query("fleet", report.SharedDrift),
        by_actor=query("actors", report.ActorDrift),
        expected=query("expected", report.ExpectedChanges)[0],
    )
