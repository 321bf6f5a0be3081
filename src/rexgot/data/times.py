"""Putting turns in the order of their numbers or times. Raises `ValueError`."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise, product
from typing import Any

from dateutil import parser

from rexgot.data.cells import as_text, at, fields_of

ORDER_KEYS = ("turn", "turnid", "turnindex", "turnnumber", "turnno", "turnidx", "position", "order", "seq", "sequence")
_EVENTS = ("created", "sent", "posted", "received", "start")
_WHEN = ("at", "on", "datetime", "timestamp", "time", "date")
_TIMED = (*map("".join, product((*_EVENTS, "message"), _WHEN)), "timestamp", "datetime", "ts", *_EVENTS)
TIME_KEYS = tuple(map("".join, product(_TIMED, ("", "utc", "ms"))))
_UNDATED = datetime(1970, 1, 1)
_DAY = 24 * 3600
_ZONE = re.compile(r"(?<![-+]\d\d):\d\d(?:\.\d+)?(?:\s*[AaPp][Mm])?\s+(?!UTC|GMT|[AP]M)([A-Z]{2,5})\b(?!\s*[-+]\d)")


def order_of(turns: Sequence[Any], chosen: list[str] | None) -> list[int]:
    """The turns' places, earliest first: by the `chosen` fields, or else by the first usual one that varies."""
    for paths in _candidates(turns, chosen):
        texts = [_time_text(turn, paths) for turn in turns]
        readings = _fullest_readings(texts)
        if chosen and not readings:
            raise ValueError(f"{chosen[0]} holds no time; pass another --column time=NAME")
        if readings and len(set(texts)) > 1:
            orders = [_order(times, texts) for times in readings]
            if orders[0] is None or orders[0] != orders[-1]:
                fix = "write each as 2026-03-31 09:00, or pass --column time= to keep the file's order"
                raise ValueError(f"{paths[0]} does not settle the order of the turns; {fix}")
            return orders[0]
    return list(range(len(turns)))


def _candidates(turns: Sequence[Any], chosen: list[str] | None) -> list[list[str]]:
    """The fields that may give the order, best first. Each candidate is a list: date and time may be apart."""
    if chosen is not None:
        return [chosen] if chosen else []
    keys = {key for turn in turns for key in fields_of(turn)}
    candidates = [[key] for key in (*ORDER_KEYS, *TIME_KEYS) if key in keys]
    date_and_time: list[str] = [key for key in ("date", "time") if key in keys]
    if date_and_time:
        candidates.append(date_and_time)
    return candidates


def _time_text(turn: Any, paths: Sequence[str]) -> str:
    # A spreadsheet's date comes with a midnight, which would clash with the time beside it.
    parts = [as_text(at(turn, path)).removesuffix(" 00:00:00") for path in paths]
    return " ".join(parts).strip()


def _fullest_readings(texts: Sequence[str]) -> list[list[float | None]]:
    """The times with the month first or the day first, whichever reads more texts. Both on a tie; none if no text."""
    readings = [[_seconds(text, day_first) for text in texts] for day_first in (False, True)]
    fewest_unread = min(times.count(None) for times in readings)
    if fewest_unread == len(texts):
        return []
    return [times for times in readings if times.count(None) == fewest_unread]


def _seconds(text: str, day_first: bool) -> float | None:
    """A number or a time, as a number to sort by; None for any other text."""
    if re.fullmatch(r"\d+(\.\d+)?", text):
        # Counted from the second day, since the first stands for "no date".
        return float(text) + _DAY
    if not re.search("[:/. -]", text):
        return None
    short_date = re.match(r"(\d\d?)[/.-]\d\d?[/.-]\d", text)
    try:
        time = parser.parse(text, default=_UNDATED, dayfirst=day_first and bool(short_date), tzinfos=_zone_offset)
        seconds = time.timestamp()
    except (ValueError, ArithmeticError):
        return None
    # The parser swaps day and month where it must, which would mix two readings.
    leading = time.day if day_first else time.month
    if short_date and int(short_date[1]) != leading:
        return None
    return seconds


def _zone_offset(_name: str | None, offset: int | None) -> int:
    """A time without an offset counts as UTC. Left to itself, the parser warns of each zone name that it lacks."""
    return offset or 0


def _order(times: Sequence[float | None], texts: Sequence[str]) -> list[int] | None:
    """The places of the times, earliest first; None if they do not settle that."""
    if _zones_could_matter(times, texts):
        return None
    known = [time for time in times if time is not None]
    places = list(range(len(times)))
    if known == sorted(known):
        return places
    # Clock times with no date, far apart and out of order, may have passed midnight.
    if max(known) < _DAY and max(known) - min(known) > _DAY / 2:
        return None
    # In a file that has the newest first, so have turns of the same minute.
    if known == sorted(known, reverse=True):
        return places[::-1]
    if len(known) < len(times):
        return None
    return sorted(places, key=lambda place: known[place])


def _zones_could_matter(times: Sequence[float | None], texts: Sequence[str]) -> bool:
    """A name such as CST stands for several zones, so times within a day under different names cannot be compared."""
    zoned = sorted((time, _ZONE.findall(text)) for time, text in zip(times, texts, strict=True) if time is not None)
    return any(zone != other and later - time < _DAY for (time, zone), (later, other) in pairwise(zoned))
