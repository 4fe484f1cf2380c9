"""A report's plots, as text for a terminal and as inline SVG for a page."""

from collections.abc import Sequence
from html import escape
from math import ceil, log10

from driftline.schemas.report import Day
from driftline.system.durations import show_duration

_BLOCKS = " ▁▂▃▄▅▆▇█"
_ROWS, _COLUMNS = 8, 64
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 720, 220, 48, 10, 26


def sparkline(values: Sequence[int]) -> str:
    top = max(values, default=0) or 1
    return "".join(_BLOCKS[ceil(8 * value / top)] for value in values[:: ceil(len(values) / _COLUMNS) or 1])


def terminal_days(days: Sequence[Day]) -> str:
    """Columns for the days. Where there are more days than columns, each shows the worst of its days."""
    step = ceil(len(days) / _COLUMNS) or 1
    shown = [max(days[at : at + step], key=lambda day: day.open_total) for at in range(0, len(days), step)]
    top = max((day.open_total for day in shown), default=0)
    if not top:
        return "No drift was open at the end of any day."
    rows, width, margin = min(_ROWS, top), 2 if 2 * len(shown) <= _COLUMNS else 1, len(f"{top:,}")
    lines = []
    for row in range(rows, 0, -1):
        floor = top * (row - 1) / rows
        cells = ("█" if day.open_in_scope > floor else "░" if day.open_total > floor else " " for day in shown)
        lines.append(
            f"{f'{top:,}' if row == rows else '':>{margin}} │{''.join(cell * width for cell in cells)}".rstrip()
        )
    lines.append(f"{0:>{margin}} └{'─' * width * len(shown)}")
    lines.append(f"{'':>{margin}}  {days[0].day} to {days[-1].day}    █ in scope  ░ out of scope")
    return "\n".join(lines)


def _round_up(value: int) -> int:
    """An axis end that divides into four whole steps."""
    unit: int = 10 ** max(0, int(log10(max(value, 1) / 4)))
    return 4 * unit * max(1, ceil(value / (4 * unit)))


def _svg(label: str, height: int, parts: Sequence[str]) -> str:
    return f'<svg class="chart" viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def svg_days(days: Sequence[Day]) -> str:
    top = _round_up(max((day.open_total for day in days), default=0))
    slot = (_WIDTH - _LEFT - 20) / max(len(days), 7)

    def y(value: float) -> float:
        return _HEIGHT - _BOTTOM - (_HEIGHT - _BOTTOM - _TOP) * value / top

    parts = []
    for tick in range(0, top + 1, top // 4):
        parts.append(f'<line class="grid" x1="{_LEFT}" x2="{_WIDTH}" y1="{y(tick):.1f}" y2="{y(tick):.1f}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(tick) + 4:.1f}" text-anchor="end">{tick:,}</text>')
    for index, day in enumerate(days):
        x = _LEFT + slot * index
        bars = "".join(
            f'<rect class="{kind}" x="{x + slot * 0.1:.1f}" width="{slot * 0.8:.1f}" y="{y(value):.1f}" '
            f'height="{y(0) - y(value):.1f}"/>'
            for kind, value in (("total", day.open_total), ("in-scope", day.open_in_scope))
        )
        parts.append(f"<g><title>{day.day}: {day.open_total:,} open, {day.open_in_scope:,} in scope</title>{bars}</g>")
        if index % ceil(len(days) / 7) == 0:
            parts.append(f'<text x="{x + slot / 2:.1f}" y="{_HEIGHT - 8}" text-anchor="middle">{day.day:%b %d}</text>')
    legend = '<p class="legend"><i class="in-scope"></i>In scope of an apply <i class="total"></i>Out of scope</p>'
    return _svg("Open drift at the end of each day", _HEIGHT, parts) + legend


def svg_delays(delays: Sequence[tuple[str, float]]) -> str:
    top, left, line = max((delay for _, delay in delays), default=0) or 1, 100, 26
    parts = []
    for index, (name, delay) in enumerate(delays):
        y, width = index * line + 4, max(1.0, (_WIDTH - left - 70) * delay / top)
        parts.append(f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect class="in-scope" x="{left}" y="{y}" width="{width:.1f}" height="{line - 8}"/>')
        parts.append(f'<text x="{left + width + 6:.1f}" y="{y + 13}">{show_duration(delay)}</text>')
    return _svg("Mean detection delay for each schedule", line * len(delays) + 4, parts) if delays else ""
