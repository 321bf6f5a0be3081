"""Putting turns in the order of their numbers or times. Raises `ValueError`."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise, product
from typing import Any

from dateutil import parser

from rexgot.data.cells import as_text, at, fields_of

ORDER_KEYS = ("turn", "turnid", "turnindex", "turnnumber", "turnno", "turnidx", "position", "order", "seq", "sequence")
_EVENTS = ("created", "sent", "posted", "received", "start")
_WHEN = ("at", "on", "datetime", "timestamp", "time", "date")
_TIMED = (*map("".join, product((*_EVENTS, "message"), _WHEN)), "timestamp", "datetime", "ts", *_EVENTS)
TIME_KEYS = tuple(map("".join, product(_TIMED, ("", "utc", "ms"))))
_UNDATED, _HALF_A_DAY = datetime(1970, 1, 1), 12 * 3600
_ZONE = re.compile(r"(?<![-+]\d\d):\d\d(?:\.\d+)?(?:\s*[AaPp][Mm])?\s+(?!UTC|GMT|[AP]M)([A-Z]{2,5})\b(?!\s*[-+]\d)")


def order_of(turns: Sequence[Any], chosen: list[str] | None) -> list[int]:
    """The turns' places, earliest first: by the `chosen` fields, or else by the first usual one that varies."""
    keys = {key for turn in turns for key in fields_of(turn)}
    usual = [[key] for key in (*ORDER_KEYS, *TIME_KEYS) if key in keys] + [[k for k in ("date", "time") if k in keys]]
    for paths in (paths for paths in (usual if chosen is None else [chosen]) if paths):
        texts = [" ".join(as_text(at(t, path)).removesuffix(" 00:00:00") for path in paths).strip() for t in turns]
        readings = [[_seconds(text, day_first) for text in texts] for day_first in (False, True)]
        read = [sum(time is not None for time in times) for times in readings]
        if chosen and not max(read):
            raise ValueError(f"{chosen[0]} holds no time; pass another --column time=NAME")
        if max(read) and len(set(texts)) > 1:
            orders = [_order(times, texts) for times, count in zip(readings, read, strict=True) if count == max(read)]
            if orders[0] is None or orders[0] != orders[-1]:
                fix = "write each as 2026-03-31 09:00, or pass --column time= to keep the file's order"
                raise ValueError(f"{paths[0]} does not settle the order of the turns; {fix}")
            return orders[0]
    return list(range(len(turns)))


def _seconds(text: str, day_first: bool) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", text):
        # Counted from the second day, since the first stands for "no date".
        return float(text) + 2 * _HALF_A_DAY
    start = re.match(r"(\d\d?)[/.-]\d\d?[/.-]\d", text)
    with suppress(ValueError, ArithmeticError), warnings.catch_warnings(action="ignore"):
        time = parser.parse(text, default=_UNDATED, dayfirst=day_first and bool(start))
        # The parser swaps day and month where it must, which would mix two readings.
        if re.search("[:/. -]", text) and (not start or int(start[1]) == (time.day if day_first else time.month)):
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return None


def _order(times: Sequence[float | None], texts: Sequence[str]) -> list[int] | None:
    # A name such as CST stands for several zones, so it cannot be compared with another name.
    zoned = sorted((time, _ZONE.findall(text)) for time, text in zip(times, texts, strict=True) if time is not None)
    if any(one != other and later - time < 2 * _HALF_A_DAY for (time, one), (later, other) in pairwise(zoned)):
        return None
    known, places = [time for time in times if time is not None], list(range(len(times)))
    if known == sorted(known):
        return places
    # Clock times with no date, far apart and out of order, may have passed midnight.
    if max(known) < 2 * _HALF_A_DAY and max(known) - min(known) > _HALF_A_DAY:
        return None
    # In a file that has the newest first, so have turns of the same minute.
    if known == sorted(known, reverse=True):
        return places[::-1]
    return sorted(places, key=known.__getitem__) if len(known) == len(times) else None
