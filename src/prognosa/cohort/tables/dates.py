"""Calendar dates as days, never guessing between day and month."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime

from prognosa.cohort.tables.cells import is_missing

_TIME_OF_DAY = re.compile(r"[ T]\d{1,2}:\d{2}.*")
_YEAR_LAST = re.compile(r"(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})")
_YEAR_FIRST = re.compile(r"\d{4}[/.-]\d{1,2}[/.-]\d{1,2}")
_MONTH_NAME = re.compile(r"\d{1,2}[ -]?[A-Za-z]{3,9}[ -]?\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}")
_SERIAL = re.compile(r"\d{5}(?:\.\d+)?")
_SERIAL_ORIGIN = date(1899, 12, 30).toordinal()
_CLEAR_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y", "%Y%m%d")
_ORDERED_FORMATS = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}


def is_filled(tidied: str) -> bool:
    return not is_missing(tidied) and tidied != "-"


def looks_like_date(tidied: str) -> bool:
    day = _TIME_OF_DAY.sub("", tidied)
    return any(pattern.fullmatch(day) for pattern in (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAME)) and any(
        not math.isnan(day_number(day, order)) for order in _ORDERED_FORMATS
    )


def orders_shown(tidied: Iterable[str]) -> tuple[dict[str, str], str | None]:
    """A cell that proves each order which some cell proves, and a cell whose meaning depends on the order.

    >>> orders_shown(["01/02/2020", "25/03/2020", "2020-01-02"])
    ({'day-first': '25/03/2020'}, '01/02/2020')
    """
    shown: dict[str, str] = {}
    depends = None
    for cell in tidied:
        if parts := _YEAR_LAST.fullmatch(_TIME_OF_DAY.sub("", cell)):
            first, second = int(parts[1]), int(parts[2])
            if (first > 12) != (second > 12):
                shown.setdefault("day-first" if first > 12 else "month-first", cell)
            elif first != second:
                depends = depends or cell
    return shown, depends


def day_number(tidied: str, order: str) -> float:
    """Days since year 1, or NaN if this is no date. Five digits are a spreadsheet's serial number.

    >>> day_number("3 Feb 2020", "day-first") - day_number("43831", "day-first")
    33.0
    """
    if _SERIAL.fullmatch(tidied):
        return float(_SERIAL_ORIGIN + int(float(tidied)))
    day = _TIME_OF_DAY.sub("", tidied)
    if day.isdigit() and len(day) != 8:
        return math.nan
    words = " ".join(re.sub(r"[/.,-]", " ", day).split())
    for layout in _ORDERED_FORMATS[order] if _YEAR_LAST.fullmatch(day) else _CLEAR_FORMATS:
        try:
            return float(datetime.strptime(words, layout).toordinal())
        except ValueError:
            continue
    return math.nan
