"""Finding the dates in a table, and the days, weeks, months or years to count them by."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

from dateutil import parser

from rexgot.data.cells import as_text, is_blank, plain_name
from rexgot.data.times import TIME_KEYS

_ISO = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_SHORT = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?![\d.])")
_MONTH_NAME = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_SECONDS_SINCE_1970 = re.compile(r"(\d{10})(\d{3}|\.\d+)?")
_LONGEST_DATE = 40
_LEAST_SHARE_DATED = 0.8
_MOST_PERIODS = 36


class TwoReadingsError(ValueError):
    """The dates make sense with the day first, and as much with the month first."""


class Periods(NamedTuple):
    """`names` has every period from the first to the last, and `of_rows` each row's, or None if it has no date."""

    unit: str
    names: list[str]
    of_rows: list[str | None]


def time_column(names: Sequence[str], sample: Sequence[Mapping[str, Any]]) -> str | None:
    """The column that holds dates. One with a usual name comes first, and only that may hold them as numbers."""
    usual = [name for name in names if plain_name(name) in (*TIME_KEYS, "date", "time")]
    for name in [*usual, *names]:
        cells = [row[name] for row in sample if not is_blank(row.get(name))]
        dated = [cell for cell in cells if _date(cell, day_first=False) or _date(cell, day_first=True)]
        if name not in usual:
            dated = [cell for cell in dated if not _SECONDS_SINCE_1970.fullmatch(as_text(cell))]
        if dated and len(dated) >= _LEAST_SHARE_DATED * len(cells):
            return name
    return None


def periods_of(cells: Sequence[Any]) -> Periods | None:
    """The shortest unit that gives few enough periods. None if no cell holds a date."""
    dates = _dates(cells)
    known = list(filter(None, dates))
    if not known:
        return None
    first = min(known)
    days = [first + timedelta(days) for days in range((max(known) - first).days + 1)]
    for unit in ("day", "week", "month", "year"):
        names = list(dict.fromkeys(_period(day, unit) for day in days))
        if len(names) <= _MOST_PERIODS:
            break
    return Periods(unit, names, [_period(day, unit) if day else None for day in dates])


def _period(day: date, unit: str) -> str:
    """A week is named by its Monday."""
    if unit == "week":
        day -= timedelta(day.weekday())
    length = {"month": len("2026-03"), "year": len("2026")}.get(unit)
    return day.isoformat()[:length]


def _dates(cells: Sequence[Any]) -> list[date | None]:
    month_first = [_date(cell, day_first=False) for cell in cells]
    day_first = [_date(cell, day_first=True) for cell in cells]
    if month_first == day_first:
        return month_first
    only_month_first = any(ours and not theirs for ours, theirs in zip(month_first, day_first, strict=True))
    only_day_first = any(ours and not theirs for ours, theirs in zip(day_first, month_first, strict=True))
    if only_month_first == only_day_first:
        raise TwoReadingsError
    return month_first if only_month_first else day_first


def _date(cell: Any, day_first: bool) -> date | None:
    """The day as it is written, whatever its time zone."""
    if isinstance(cell, date):
        return cell.date() if isinstance(cell, datetime) else cell
    with suppress(ValueError, OverflowError):
        text = as_text(cell).strip()
        if len(text) <= _LONGEST_DATE:
            return _parsed(text, day_first)
    return None


def _parsed(text: str, day_first: bool) -> date | None:
    if iso := _ISO.match(text):
        return date(*map(int, iso.groups()))
    if short := _SHORT.match(text):
        day, month = (short[1], short[3]) if day_first else (short[3], short[1])
        century = 2000 if len(short[4]) == 2 else 0
        return date(century + int(short[4]), int(month), int(day))
    if seconds := _SECONDS_SINCE_1970.fullmatch(text):
        return datetime.fromtimestamp(int(seconds[1]), UTC).date()
    if _MONTH_NAME.search(text) and re.search(r"\b\d{4}\b", text):
        return parser.parse(text, default=datetime(1970, 1, 1), ignoretz=True).date()
    return None
