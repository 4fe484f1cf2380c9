"""A report in words and tables, which the terminal, Markdown and HTML all show."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from driftline.schemas.report import Report, Spread
from driftline.system.durations import show_duration

_MAX_ROWS = 20


class Section(NamedTuple):
    title: str
    lead: str
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    chart: Literal["days", "schedules"] | None = None


def _spread(name: str, spread: Spread) -> list[str]:
    figures = (spread.mean_seconds, spread.median_seconds, spread.p95_seconds, spread.worst_seconds)
    return [name, f"{spread.count:,}", *map(show_duration, figures)]


def sections(report: Report) -> Iterator[Section]:
    episodes, reverts = report.episodes, report.reverts
    yield Section(
        "Open drift by day",
        f"{report.item_days.total:,} item-days, {report.item_days.in_scope:,} of them in scope of an apply. "
        f"{episodes.open:,} open now, {episodes.open_out_of_scope:,} of which an apply cannot close.",
        chart="days",
    )
    yield Section(
        "How late it was seen, and how long it stayed",
        "Drift that was already there at the first snapshot has no detection delay.",
        ("Measure", "Episodes", "Mean", "Median", "p95", "Worst"),
        [
            _spread("Detection delay", report.detection_delay),
            _spread("Detection delay, in scope", report.detection_delay_in_scope),
            _spread("Time to close", report.time_to_close),
        ],
    )
    came_back = f" {reverts.came_back:,} of {reverts.reverted:,} reverted items came back ({reverts.share or 0:.0%})."
    yield Section(
        "How it ended",
        f"{episodes.opened:,} opened; {episodes.reverted:,} reverted, {episodes.adopted:,} adopted, "
        f"{episodes.unmanaged:,} unmanaged." + (came_back if reverts.reverted else ""),
    )
    if (expected := report.expected).changed:
        yield Section(
            "Who changed it",
            f"{expected.expected:,} of {expected.changed:,} changed items were expected ({expected.share or 0:.0%}).",
            ("Login", "User", "Program", "Episodes", "Open"),
            [
                [a.login or "-", a.user or "-", a.program or "unknown", f"{a.episodes:,}", f"{a.open:,}"]
                for a in report.by_actor[:_MAX_ROWS]
            ],
        )
    if report.fleet:
        yield Section(
            "The same drift on many targets",
            "Where a key differs on 80% or more of at least five targets, the record is the likelier fault.",
            ("Key", "Differs on", "Likelier fault"),
            [
                [
                    shared.key,
                    f"{shared.drifted} of {shared.of}",
                    "the record" if shared.record_suspect else "the targets",
                ]
                for shared in report.fleet[:_MAX_ROWS]
            ],
        )
    yield Section(
        "Worst resources",
        "Ranked by the time that their items spent in drift." if report.worst_resources else "Nothing drifted.",
        ("Target", "Resource", "Episodes", "Open", "Time in drift"),
        [
            [w.target, w.resource, str(w.episodes), str(w.open), show_duration(w.drift_seconds)]
            for w in report.worst_resources
        ],
    )
    yield Section(
        "Time spent blind",
        "Time with a blind spot, an error or a silent host counts as blind. A gap is the time between two looks.",
        ("Target", "Blind", "Longest gap", "Looks"),
        [
            [c.target, show_duration(c.blind_seconds), show_duration(c.longest_gap_seconds), f"{c.snapshots:,}"]
            for c in report.coverage[:_MAX_ROWS]
        ],
    )
    delay, reads = report.detection_delay, sum(coverage.files_read for coverage in report.coverage)
    yield Section(
        "What a schedule would have cost",
        "The same episodes, if only scans on a timer had looked for them. A missed one ended before the next scan.",
        ("Scan every", "Mean delay", "Worst delay", "Missed", "Files read"),
        [
            ["(measured)", show_duration(delay.mean_seconds), show_duration(delay.worst_seconds), "-", f"{reads:,}"],
            *(
                [
                    s.every,
                    show_duration(s.mean_delay_seconds),
                    show_duration(s.worst_delay_seconds),
                    str(s.missed),
                    f"{s.files_read:,}",
                ]
                for s in report.schedules
            ),
        ],
        chart="schedules",
    )
