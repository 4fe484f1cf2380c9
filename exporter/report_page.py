"""A report as one HTML file that needs nothing else."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files

from driftline.exporter import charts
from driftline.exporter.report_sections import Section, duration, sections
from driftline.schemas.keys import printable
from driftline.schemas.report import Report


def asset(name: str) -> str:
    return files("driftline.exporter").joinpath("assets", name).read_text(encoding="utf-8")


def text(value: object) -> str:
    return escape(printable(str(value)))


def heading(report: Report) -> str:
    targets = ", ".join(report.targets) if len(report.targets) <= 3 else f"{len(report.targets)} targets"
    return f"Drift in {targets}, {report.since:%Y-%m-%d} to {report.until:%Y-%m-%d} (UTC)"


def page(report: Report) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>{text(heading(report))}</title><style>{asset('style.css')}</style></head>\n"
        f"<body><main><h1>{text(heading(report))}</h1>\n{body(report)}</main></body></html>\n"
    )


def body(report: Report) -> str:
    share = report.reverts.share
    figures = {
        "open now": f"{report.episodes.open:,}",
        "item-days": f"{report.item_days.total:,}",
        "median detection delay": duration(report.detection_delay.median_seconds),
        "median time to close": duration(report.time_to_close.median_seconds),
        "of reverts came back": "-" if share is None else f"{share:.0%}",
    }
    return tiles(figures.items()) + "\n".join(_section(report, section) for section in sections(report))


def tiles(figures: Iterable[tuple[str, str]]) -> str:
    return (
        f'<ul class="tiles">{"".join(f"<li><b>{text(value)}</b>{text(label)}</li>" for label, value in figures)}</ul>'
    )


def _section(report: Report, section: Section) -> str:
    chart = ""
    if section.chart == "days":
        chart = charts.svg_days(report.daily)
    elif section.chart == "schedules":
        means = [("as it was", report.detection_delay.mean_seconds)]
        means += [(f"every {schedule.every}", schedule.mean_delay_seconds) for schedule in report.schedules]
        chart = charts.svg_delays([(name, mean) for name, mean in means if mean is not None])
    head = "".join(f'<th scope="col">{text(header)}</th>' for header in section.headers)
    rows = "".join(f"<tr>{''.join(f'<td>{text(cell)}</td>' for cell in row)}</tr>" for row in section.rows)
    table = f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>' * bool(rows)
    return f"<section><h2>{text(section.title)}</h2><p>{text(section.lead)}</p>{chart}{table}</section>"
