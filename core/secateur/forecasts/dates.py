"""Dates as people write them, counted in days since 1970 by the clock on the wall."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

#: The orders that a date such as 01/02/2024 may have.
ORDERS = ("day-first", "month-first")

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})([-/. ])\s*(\d{1,2}|[a-z]{3,9})(?:\2|[.,]? )\s*(\d{1,4})"
    r"(?:[ t,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:\.\d+)?)?\s*(am|pm)?)?"
)


def days(text: str, order: str | None) -> float:
    """Read a date, perhaps with a time, or raise a ValueError that says why it is none."""
    readings = {_read(text, one) for one in ([order] if order else ORDERS)} - {None}
    if len(readings) > 1:
        raise ValueError(f"{text!r} could have its day or its month first")
    if not readings or (reading := readings.pop()) is None:
        raise ValueError(f"{text!r} is not a {order + ' ' if order else ''}date")
    return (reading - datetime(1970, 1, 1)) / timedelta(days=1)


def is_date(text: str) -> bool:
    return any(_read(text, order) for order in ORDERS)


def order_shown(texts: Iterable[str]) -> str | None:
    """Return the order of the first date that reads in only one."""
    for text in texts:
        if not _ISO.match(text) and len(fits := [o for o in ORDERS if _read(text, o)]) == 1:
            return fits[0]
    return None


def _read(text: str, order: str) -> datetime | None:
    with suppress(ValueError):
        if _ISO.match(text):
            return datetime.fromisoformat(text.upper()).replace(tzinfo=None)
    if not (match := _DATE.fullmatch(text.casefold())):
        return None
    first, separator, second, year, hours, minutes, seconds, half = match.groups()
    day, month = first, second
    if first.isdigit() and len(first) == 4:
        year, day = first, year
    elif first.isalpha() or (second.isdigit() and separator != "." and order == "month-first"):
        day, month = second, first
    if month.isalpha():
        month = next((n for n, name in enumerate(_MONTHS, 1) if name.startswith(month)), 0)
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # As C's strptime does.
    hour = int(hours or 0) if half is None else int(hours) % 12 + 12 * (half == "pm")
    with suppress(ValueError):
        date = century + int(year), int(month), int(day)
        return datetime(*date, hour, int(minutes or 0), int(seconds or 0))
    return None
