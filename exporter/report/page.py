"""A report as HTML: a self-contained file, or the values for the daemon's page."""

from math import ceil, log10
from typing import Any

from driftline.exporter.rendering import render_template
from driftline.exporter.report.sections import sections
from driftline.schemas.report import Report


def heading(report: Report) -> str:
    targets = ", ".join(report.targets) if len(report.targets) <= 3 else f"{len(report.targets)} targets"
    return f"Drift in {targets}, {report.since:%Y-%m-%d} to {report.until:%Y-%m-%d} (UTC)"


def report_page(report: Report) -> str:
    return render_template("report/templates/page.html", **template_values(report))


def template_values(report: Report) -> dict[str, Any]:
    """The values that the template `body.html` needs."""
    means = [("measured", report.detection_delay.mean_seconds)]
    means += [(f"every {schedule.every}", schedule.mean_delay_seconds) for schedule in report.schedules]
    return {
        "report": report,
        "heading": heading(report),
        "sections": list(sections(report)),
        "axis_end": _round_up(max((day.open_total for day in report.daily), default=0)),
        "delays": [(name, mean) for name, mean in means if mean is not None],
    }


def _round_up(value: int) -> int:
    """Round up to an end for an axis that divides into four whole steps."""
    unit: int = 10 ** max(0, int(log10(max(value, 1) / 4)))
    return 4 * unit * max(1, ceil(value / (4 * unit)))
