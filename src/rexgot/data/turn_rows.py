"""A log with one row per turn, as one row per dialogue."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from rexgot.data import cells
from rexgot.data.layout import CONVERSATION_IDS, Layout, plain_name
from rexgot.data.messages import SPEAKER_KEYS
from rexgot.data.rows import Row
from rexgot.dialogue import one_line
from rexgot.errors import InputError

Rows = Callable[[], Iterator[Row]]

_ORDERS = ("turn", "turnid", "turnindex", "turnnumber", "turnno", "turnidx", "position", "order", "seq", "sequence")
_ROWS_INSPECTED = 50


class _Log(NamedTuple):
    """The names of a log's columns."""

    text: str
    id: str | None
    speaker: str | None
    order: str | None


def by_dialogue(rows: Rows, layout: Layout) -> Rows:
    """`rows` as they are, unless they are turns. A log is held in memory, since its dialogues may interleave."""
    first = next((row for _, row in rows() if not isinstance(row, InputError)), None)
    log = _log_columns(first, layout) if layout.rows != "questions" and isinstance(first, Mapping) else None
    if log is None or not (layout.rows == "turns" or _are_turns(rows, log, layout)):
        return rows
    dialogues: defaultdict[str, list[Row]] = defaultdict(list)
    unread: list[Row] = []
    for place, row in rows():
        if not isinstance(row, Mapping):
            unread.append((place, row))
        elif log.id and cells.is_blank(row.get(log.id)):
            unread.append((place, InputError(f"{place}: {log.id} is blank; give each turn its dialogue's id")))
        else:
            dialogues[str(row[log.id]) if log.id else ""].append((place, row))
    joined = [*unread, *((turns[0][0], _joined(turns, log, layout)) for turns in dialogues.values())]
    return lambda: iter(joined)


def _log_columns(row: Mapping[Any, Any], layout: Layout) -> _Log | None:
    names = [name for name in row if isinstance(name, str)]
    found, by_name = layout.find(names), {plain_name(name): name for name in reversed(names)}

    def first(wanted: Sequence[str]) -> str | None:
        return next((by_name[name] for name in wanted if name in by_name), None)

    if "dialogue" not in found or not isinstance(row[found["dialogue"][0]], str | int | float | None):
        return None
    # Beside a conversation's id, a plain `id` is the message's.
    conversation = None if "id" in layout.columns else first(CONVERSATION_IDS)
    return _Log(found["dialogue"][0], conversation or found.get("id", [None])[0], first(SPEAKER_KEYS), first(_ORDERS))


def _are_turns(rows: Rows, log: _Log, layout: Layout) -> bool:
    """They are if a dialogue's id comes with several texts, and each has a speaker. Less than that is refused."""
    start = [(place, row) for place, row in islice(rows(), _ROWS_INSPECTED) if isinstance(row, Mapping)]
    texts = [str(row.get(log.text) or "").strip() for _, row in start]
    if not log.speaker and any("\n" in text or text.startswith("[") for text in texts):
        return False
    if log.id:
        doubtful = (log.speaker or plain_name(log.id) in CONVERSATION_IDS) and _repeats(rows, log.id, log.text)
        if doubtful and log.speaker:
            return True
    elif log.speaker:
        speakers = {str(row.get(log.speaker)) for _, row in start}
        doubtful = plain_name(log.speaker) in ("speaker", "role") and len(speakers) > 1
    else:
        speakers = {text.partition(":")[0] for text in texts}
        doubtful = len(speakers) > 1 and all(re.match(r"[^:]{1,30}:\s", text) for text in texts)
    # A row that has its own question or label is a whole one.
    if doubtful and not {"question", "answer"} & Layout(columns=layout.columns).find([*map(str, start[0][1])]).keys():
        raise InputError(
            f"{start[0][0]}: each row could be a dialogue or one turn; pass --rows questions or --rows turns"
        )
    return False


def _repeats(rows: Rows, id_column: str, text_column: str) -> bool:
    seen: dict[str, int] = {}
    for _, row in rows():
        if isinstance(row, Mapping) and not cells.is_blank(row.get(id_column)):
            text = hash(str(row.get(text_column)))
            if seen.setdefault(str(row[id_column]), text) != text:
                return True
    return False


def _joined(turns: Sequence[Row], log: _Log, layout: Layout) -> dict[str, Any] | InputError:
    """A column is kept if it has one value in the dialogue, whichever of its rows hold that."""
    place, rows = turns[0][0], [row for _, row in turns]
    if log.order and all(re.fullmatch(r"\d+(\.0)?", str(row.get(log.order)).strip()) for row in rows):
        rows.sort(key=lambda row: float(row[log.order]))
    names = [
        name for name in dict.fromkeys(name for row in rows for name in row) if name not in (log.speaker, log.order)
    ]
    parts = {name: part for part, own in layout.find([*map(str, names)]).items() for name in own}
    tags = {plain_name(option) for option in layout.options or (layout.task.options if layout.task else ())}
    joined: dict[str, Any] = {}
    for name in names:
        values = {str(row[name]): row[name] for row in rows if not cells.is_blank(row.get(name))}
        if name == log.text:
            joined[name] = "\n".join(_turn(row, log) for row in rows if not cells.is_blank(row.get(name)))
        elif len(values) <= 1:
            joined[name] = next(iter(values.values()), None)
        elif parts.get(name, "id") != "id" or plain_name(str(name)) in tags:
            return InputError(
                f"{place}: {name} differs between this dialogue's turns; give it once, or pass --rows questions"
            )
    return joined


def _turn(row: Mapping[Any, Any], log: _Log) -> str:
    speaker = row.get(log.speaker)
    return one_line(f"{row[log.text]}" if cells.is_blank(speaker) else f"{speaker}: {row[log.text]}")
