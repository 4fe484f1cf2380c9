"""A report's plots as text, for a terminal."""

from collections.abc import Sequence
from math import ceil

from driftline.schemas.report import Day

_BLOCKS = " ▁▂▃▄▅▆▇█"
_ROWS, _COLUMNS = 8, 64


def sparkline(values: Sequence[int]) -> str:
    top = max(values, default=0) or 1
    return "".join(_BLOCKS[ceil(8 * value / top)] for value in values[:: ceil(len(values) / _COLUMNS) or 1])


def terminal_days(days: Sequence[Day]) -> str:
    """A bar chart of the open drift on each day. If days must share a column, it shows the worst of them."""
    step = ceil(len(days) / _COLUMNS) or 1
    shown = [max(days[at : at + step], key=lambda day: day.open_total) for at in range(0, len(days), step)]
    top = max((day.open_total for day in shown), default=0)
    if not top:
        return "No drift was open at the end of any day."
    rows, margin = min(_ROWS, top), len(f"{top:,}")
    width = 2 if 2 * len(shown) <= _COLUMNS else 1
    lines = []
    for row in range(rows, 0, -1):
        floor = top * (row - 1) / rows
        cells = ("█" if day.open_in_scope > floor else "░" if day.open_total > floor else " " for day in shown)
        label = f"{top:,}" if row == rows else ""
        bars = "".join(cell * width for cell in cells)
        lines.append(f"{label:>{margin}} │{bars}".rstrip())
    lines.append(f"{0:>{margin}} └{'─' * width * len(shown)}")
    lines.append(f"{'':>{margin}}  {days[0].day} to {days[-1].day}    █ in scope  ░ out of scope")
    return "\n".join(lines)
