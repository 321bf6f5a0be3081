"""A log with one row per turn, as one row per dialogue."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from rexgot.data import cells
from rexgot.data.columns import Columns, checked_columns, find
from rexgot.data.layout import Layout
from rexgot.data.limits import Row
from rexgot.data.messages import SPEAKER, SPEAKER_KEYS, turn_of
from rexgot.data.times import ORDER_KEYS, TIME_KEYS, order_of
from rexgot.dialogue import one_line
from rexgot.errors import InputError
from rexgot.option import matching

Rows = Callable[[], Iterator[Row]]

_CONVERSATIONS = ("dialogue", "dialog", "conversation", "chat", "thread", "session", "ticket", "call", "case")
_GROUP = re.compile(f"({'|'.join(_CONVERSATIONS)})(no|nr|number|ref|key)?")
_LIST = re.compile(r"""\[\s*["'{].*["'}]\s*\]$""", re.S)
_ROWS_INSPECTED = 50


def by_dialogue(rows: Rows, layout: Layout) -> tuple[Rows, Layout]:
    """`rows` as they are, unless they are turns, and their layout. A log is held in memory: it may interleave."""
    start = [(place, row) for place, row in islice(rows(), _ROWS_INSPECTED) if isinstance(row, dict)]
    if not start or layout.rows == "questions" or not (log := _log(rows, start, layout)):
        return rows, layout
    dialogues: defaultdict[str, list[Row]] = defaultdict(list)
    unread, key = list[Row](), next(iter(log["id"]), None)
    for place, row in rows():
        if not isinstance(row, dict):
            unread.append((place, row))
        elif key and cells.is_blank(row.get(key)):
            unread.append((place, InputError(f"{place}: {key} is blank; give each turn its dialogue's id")))
        else:
            dialogues[_value(row, key)].append((place, row))
    joined = [*unread, *((turns[0][0], _joined(turns, log, layout)) for turns in dialogues.values())]
    columns = log | {"dialogue": log["dialogue"][:1], "speaker": [], "time": []}
    return lambda: iter(joined), layout.model_copy(update={"columns": columns})


def _log(rows: Rows, start: list[Row], layout: Layout) -> Columns | None:
    """A log's columns. Rows are turns if an id comes with several texts that have speakers; less is refused."""
    place, first = start[0][0], {name: start[0][1].get(name) for _, row in start for name in row}
    found, spelt = find(first, chosen := layout.columns), {cells.plain_name(name): name for name in reversed(first)}
    texts = [row.get(name) for _, row in start for name in found.get("dialogue", ())]
    if not texts or any(not isinstance(text, str | int | float | None) or _LIST.match(str(text)) for text in texts):
        return None
    # A review sheet has whole dialogues, whatever columns it carries. A missing speaker is refused row by row.
    if {"dialogue", "checked"} <= spelt.keys() or (chosen.get("speaker") and "speaker" not in found):
        return None
    speaker = found.get("speaker", [None])[0] if "speaker" in chosen else cells.first_of(spelt, SPEAKER_KEYS)
    # Beside a conversation's id, a plain `id` is the message's.
    named = "" if "id" in chosen else cells.first_of(spelt, [f"{each}id" for each in _CONVERSATIONS])
    key, text = named or found.get("id", [None])[0], found["dialogue"][0]
    is_whole = "question" in found or "answer" in found
    if not layout.rows and not speaker and (any("\n" in str(each).strip() for each in texts) or is_whole):
        return None
    is_speaker = bool(speaker) and ("speaker" in chosen or cells.plain_name(speaker or "") in ("speaker", "role"))
    # Merged cells, saved as CSV, leave the id on a dialogue's first turn alone.
    gaps = key and is_speaker and len({cells.is_blank(row.get(key)) for _, row in start}) > 1
    repeats = gaps or (key and _repeats(rows if speaker or named or layout.rows else lambda: iter(start), key, text))
    key = key if repeats or named or "id" in chosen else None
    if layout.rows or (repeats and speaker):
        checked_columns(place, first, chosen, bool(layout.options))
        for name in [] if key or "id" in chosen else [name for name in first if name not in (text, speaker)]:
            is_time = cells.plain_name(name) in (*ORDER_KEYS, *TIME_KEYS, "date", "time") or [name] == found.get("time")
            if not is_time and len({_value(row, name) for _, row in rows()}) > 1 and _repeats(rows, name, text):
                fix = f"pass --column id={name}, or --column id= if all rows are one dialogue"
                raise InputError(f"{place}: {name} could name each turn's dialogue; {fix}")
        ids, speakers = [key] if key else [], [speaker] if speaker else []
        return chosen | {"dialogue": found["dialogue"], "id": ids, "speaker": speakers}
    prefixes = [match and match[1] for match in map(SPEAKER.match, map(str, texts))]
    voices = {_value(row, speaker) for _, row in start} if speaker else set(prefixes) if all(prefixes) else set()
    groups = (name for plain, name in spelt.items() if _GROUP.fullmatch(plain) and name != text)
    spoken = is_speaker or (any(_repeats(rows, name, text) for name in groups) if speaker else "id" not in found)
    if (repeats or (not key and spoken and len(voices) > 1)) and not is_whole:
        fix = "pass --rows questions or --rows turns" + ("" if speaker else ", or --column speaker=NAME")
        raise InputError(f"{place}: each row could be a dialogue or one turn; {fix}")
    return None


def _value(row: Any, name: str | None) -> str:
    return str(row.get(name)).strip().removesuffix(".0") if isinstance(row, dict) else ""


def _repeats(rows: Rows, column: str, text_column: str) -> bool:
    seen: dict[str, int] = {}
    filled = (row for _, row in rows() if isinstance(row, dict) and not cells.is_blank(row.get(column)))
    texts = ((_value(row, column), hash(_value(row, text_column))) for row in filled)
    return any(seen.setdefault(value, text) != text for value, text in texts)


def _joined(turns: Sequence[Row], log: Columns, layout: Layout) -> dict[str, Any] | InputError:
    """A column is kept if it has one value in the dialogue, whichever of its rows hold that."""
    place, rows = turns[0][0], [row for _, row in turns]
    try:
        rows = [rows[index] for index in order_of(rows, log.get("time"))]
        said = [turn_of(row, log["dialogue"], log["speaker"]) for row in rows]
    except ValueError as error:
        return InputError(f"{place}: {error}")
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in log["speaker"]]
    names = [name for name in names if cells.plain_name(name) not in ORDER_KEYS or name in log["id"]]
    found, tags = find(names, layout.columns), layout.options or (layout.task.options if layout.task else [])
    parts = [name for part in ("target", "question", "options", "answer") for name in found.get(part, ())]
    joined: dict[str, Any] = {}
    for name in names:
        values = {_value(row, name): row[name] for row in rows if not cells.is_blank(row.get(name))}
        if name == log["dialogue"][0]:
            joined[name] = "\n".join(map(one_line, filter(None, said)))
        elif len(values) <= 1:
            joined[name] = next(iter(values.values()), None)
        elif name in parts or matching([name], tags) != [None]:
            return InputError(f"{place}: {name} differs between the turns; give it once, or pass --rows questions")
    return joined
