"""The lines in which two texts differ, as they may be shown."""

import re
from itertools import islice

from driftline.schemas.values import HIDDEN, SEALED_IN_TEXT, plain_text, storable
from driftline.system.alignment import unified
from driftline.system.excerpts import MORE_LINES, near_difference

_MAX_DIFF_LINES = 200
_MAX_DIFF_WIDTH = 500


def line_diff(record: str | None, actual: str | None) -> str | None:
    if record is None or actual is None:
        return None
    before, after = (_lines(text) for text in (record, actual))
    if before == after:
        return ""
    lines = ["--- record", "+++ actual", *islice(unified(before, after, context=2), _MAX_DIFF_LINES - 1)]
    shown = _shortened([storable(SEALED_IN_TEXT.sub(HIDDEN, line)) for line in lines[:_MAX_DIFF_LINES]])
    if len(lines) > _MAX_DIFF_LINES:
        shown.append(MORE_LINES)
    return "\n".join(shown)


def _shortened(lines: list[str]) -> list[str]:
    """A diff's lines, with each long one that replaces another cut around where the two differ."""
    signs = "".join(line[:1] for line in lines)
    for block in re.finditer(r"(-+)\++", signs):
        for old, new in zip(range(*block.span(1)), range(block.end(1), block.end()), strict=False):
            before, after = near_difference(lines[old][1:], lines[new][1:], _MAX_DIFF_WIDTH - 1)
            lines[old], lines[new] = f"-{before}", f"+{after}"
    return [line[:_MAX_DIFF_WIDTH] for line in lines]


def _lines(text: str) -> list[str]:
    *lines, rest = plain_text(text).split("\n")
    return [*lines, rest, "\\ no newline at the end"] if rest else lines
