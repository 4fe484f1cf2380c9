"""Times are whole microseconds since the epoch, in UTC. This module reads and shows them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from driftline.schemas.errors import ParseError

Clock = Callable[[], int]

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
FOREVER = 2**63 - 1
#: Two clocks may differ by this much before one counts as wrong.
CLOCK_TOLERANCE = 300 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000}
_UNIT_WORDS = {"sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d", "week": "w", "year": "y"}
_TERM = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([a-z]+)\s*")
_LONGEST = 200 * _UNITS["y"]


class Period(NamedTuple):
    since: int = 0
    until: int = FOREVER


def seconds(text: str) -> float:
    """Read a duration such as 500ms, 5m or 1h30m."""
    terms = _TERM.findall(text) if len(text) < 100 and not _TERM.sub("", text) else []
    units = [_UNIT_WORDS.get(unit.removesuffix("s"), unit) for _, unit in terms]
    if not terms or not all(unit in _UNITS for unit in units):
        raise ParseError(f"{text!r} is not a duration: write a number and a unit, such as 30s, 5m, 12h or 7d")
    total = sum(float(number) * _UNITS[unit] for (number, _), unit in zip(terms, units, strict=True))
    if total > _LONGEST:
        raise ParseError(f"{text!r} is longer than 200 years")
    return total


def micros(text: str) -> int:
    """Read a duration, in microseconds."""
    return round(seconds(text) * SECOND)


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def iso(time: int) -> str:
    return to_datetime(time).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def parse_time(text: str, now: int) -> int:
    """Read `now`, `today`, `yesterday`, a duration ago, a date or ISO 8601. A time without a zone is UTC."""
    word = text.strip().lower()
    midnight = now - now % DAY
    if (known := {"now": now, "today": midnight, "yesterday": midnight - DAY}.get(word)) is not None:
        return known
    try:
        moment = datetime.fromisoformat(word.upper().removesuffix(" UTC"))
        return from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        pass
    try:
        return now - micros(word.removesuffix("ago"))
    except ParseError:
        raise ParseError(
            f"{text!r} is not a time: write 2h, yesterday, 2026-03-01, 2026-03-01T09:30Z or a snapshot's number"
        ) from None


def period_of_times(since: str | None, until: str | None, now: int) -> Period:
    """The period between two texts. A snapshot's number leaves its end open, because only a history can date it."""
    start = parse_time(since, now) if since and not since.isdigit() else 0
    return Period(start, parse_time(until, now) if until and not until.isdigit() else FOREVER)
