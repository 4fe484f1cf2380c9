"""The ways in which a system may spell a date or a number that a spreadsheet has saved in its own way."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum


class Convention(Enum):
    DAY_FIRST = "the day first"
    MONTH_FIRST = "the month first"
    DECIMAL_POINT = "a decimal point"
    DECIMAL_COMMA = "a decimal comma"


DATE_ORDERS = frozenset((Convention.DAY_FIRST, Convention.MONTH_FIRST))
DECIMAL_MARKS = frozenset((Convention.DECIMAL_POINT, Convention.DECIMAL_COMMA))

#: The spellings of one value, the most usual first.
Spellings = tuple[str, ...]

_LONGEST = 40
_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_TIME = re.compile(r"(?i)(?:,? +|T)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?([AP]M)?$")
_YEAR_FIRST = re.compile(r"([0-9]{4})([-/.])([0-9]{1,2})\2([0-9]{1,2})")
# With points, a short year would make a date of every version number such as 1.2.10.
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4}|(?<!\.)[0-9]{2}|(?<=^\d\d\.\d\d\.)[0-9]{2})")
_NAMED_MONTH = (
    re.compile(r"(?P<day>[0-9]{1,2})[- ](?P<month>[A-Za-z]{3,9})\.?[- ](?P<year>[0-9]{4}|[0-9]{2})"),
    re.compile(r"(?P<month>[A-Za-z]{3,9})\.? (?P<day>[0-9]{1,2}),? (?P<year>[0-9]{4})"),
)
#: A spreadsheet saves an unformatted date as the number of days since this one.
_DAY_ZERO = datetime(1899, 12, 30)
_SERIAL = re.compile(r"[2-7][0-9]{4}(?:[.,][0-9]+)?")
_NUMBER = (
    r"(-?)(0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{groups} '\u2019][0-9]{{3}})+)(?:[{mark}]([0-9]+))?(?:E([+-][0-9]{{2}}))?"
)
_NUMBERS = {
    Convention.DECIMAL_POINT: re.compile(_NUMBER.format(groups=",", mark=".")),
    Convention.DECIMAL_COMMA: re.compile(_NUMBER.format(groups=".", mark=",")),
}


def readings(cell: str) -> dict[Convention, Spellings]:
    """What a cell stands for under each convention by which it is a date or a number."""
    if len(cell) > _LONGEST:
        return {}
    text = unicodedata.normalize("NFKC", cell)
    if dates := _dates(text):
        has_century = re.search("[0-9]{4}", text) is not None
        return {
            order: _date_spellings(moment) + (() if has_century else _date_spellings(_in_other_century(moment)))
            for order, moment in dates.items()
        }
    numbers = {mark: pattern.fullmatch(text) for mark, pattern in _NUMBERS.items()}
    return {mark: (*_number_spellings(match), *_serial_spellings(text)) for mark, match in numbers.items() if match}


def _number_spellings(match: re.Match[str]) -> Spellings:
    """A number's spellings. Only a whole number has several: 1.10 is not 1.1, because it may be a version."""
    sign, whole, fraction, exponent = match.groups()
    plain = sign + re.sub("[^0-9]", "", whole) + (f".{fraction}" if fraction else "")
    if exponent:
        plain = f"{Decimal(f'{plain}E{exponent}'):f}"
    digits, _, fraction = plain.partition(".")
    if fraction.strip("0"):
        return (plain,)
    return digits, f"{digits}.0", f"{digits}.00"


def _serial_spellings(text: str) -> Spellings:
    if not _SERIAL.fullmatch(text):
        return ()
    seconds = round(Decimal(text.replace(",", ".")) * 86_400)
    return _date_spellings(_DAY_ZERO + timedelta(seconds=seconds))


def _date_spellings(moment: datetime) -> Spellings:
    precisions = ("seconds", "milliseconds", "microseconds", *(["minutes"] if moment.second == 0 else []))
    spellings = tuple(moment.isoformat(separator, precision) for precision in precisions for separator in " T")
    is_midnight = moment.time() == datetime.min.time()
    return (moment.date().isoformat(), f"{moment:%Y/%m/%d}", *spellings) if is_midnight else spellings


def _in_other_century(moment: datetime) -> datetime:
    with suppress(ValueError):  # 1900 had no 29 February.
        return moment.replace(year=moment.year + (100 if moment.year < 2000 else -100))
    return moment


def is_rounded(cell: str, actual: str) -> bool:
    """Whether a cell such as 1.23457E+11 is what a spreadsheet leaves of a number with 12 digits or more."""
    short = re.fullmatch(r"[1-9](?:[.,]([0-9]{1,15}))?E\+[0-9]{2}", cell)
    if short is None or not re.fullmatch("[0-9]{12,40}", actual):
        return False
    step = Decimal(10) ** (len(actual) - 1 - len(short[1] or ""))
    return abs(Decimal(actual) - Decimal(cell.replace(",", "."))) <= step / 2


def _dates(text: str) -> dict[Convention, datetime]:
    hour = minute = second = 0
    if time := _TIME.search(text):
        text, hour, minute, second = text[: time.start()], int(time[1]), int(time[2]), int(time[3] or 0)
        if time[4]:
            hour = hour % 12 + (12 if time[4].upper() == "PM" else 0)
    found = {}
    for order, (year, month, day) in _date_parts(text).items():
        with suppress(ValueError):
            found[order] = datetime(_full_year(year), month, day, hour, minute, second)
    return found


def _date_parts(text: str) -> dict[Convention, tuple[str, int, int]]:
    """The year, the month and the day, in each order."""
    if match := _YEAR_FIRST.fullmatch(text):
        return dict.fromkeys(DATE_ORDERS, (match[1], int(match[3]), int(match[4])))
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), match[4]
        if match[2] == ".":  # No spreadsheet puts the month first between points.
            return dict.fromkeys(DATE_ORDERS, (year, second, first))
        return {Convention.DAY_FIRST: (year, second, first), Convention.MONTH_FIRST: (year, first, second)}
    for match in filter(None, (pattern.fullmatch(text) for pattern in _NAMED_MONTH)):
        for number, name in enumerate(_MONTHS, 1):
            if name.startswith(match["month"].lower()):
                return dict.fromkeys(DATE_ORDERS, (match["year"], number, int(match["day"])))
    return {}


def _full_year(year: str) -> int:
    return datetime.strptime(year, "%y").year if len(year) == 2 else int(year)
