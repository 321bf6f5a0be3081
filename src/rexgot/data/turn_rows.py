"""A log with one row per turn, as one row per dialogue."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rexgot.data.cells import is_blank, plain_name
from rexgot.data.columns import Columns, Part, find
from rexgot.data.layout import Layout
from rexgot.data.limits import Row
from rexgot.data.logs import LogSigns, Rows, value_of
from rexgot.data.messages import turns_of
from rexgot.data.times import ORDER_KEYS, order_of
from rexgot.dialogue import one_line
from rexgot.errors import InputError
from rexgot.option import matching

_QUESTION_PARTS: tuple[Part, ...] = ("target", "question", "options", "answer")


def by_dialogue(rows: Rows, layout: Layout) -> tuple[Rows, Layout]:
    """`rows` as they are, unless they are turns, and their layout. A log is held in memory: it may interleave."""
    log = LogSigns(rows, layout).log_columns()
    if not log:
        return rows, layout
    id_column = log["id"][0] if log["id"] else None
    dialogues: defaultdict[str, list[Row]] = defaultdict(list)
    result: list[Row] = []
    for place, row in rows():
        if not isinstance(row, dict):
            result.append((place, row))
        elif id_column and is_blank(row.get(id_column)):
            result.append((place, InputError(f"{place}: {id_column} is blank; give each turn its dialogue's id")))
        else:
            dialogues[value_of(row, id_column)].append((place, row))
    result.extend(_dialogue_row(turns, log, layout) for turns in dialogues.values())
    columns = log | {"dialogue": log["dialogue"][:1], "speaker": [], "time": []}
    return lambda: iter(result), layout.model_copy(update={"columns": columns})


def _dialogue_row(turns: Sequence[Row], log: Columns, layout: Layout) -> Row:
    place = turns[0][0]
    try:
        return place, _joined([row for _, row in turns], log, layout)
    except ValueError as error:
        return place, InputError(f"{place}: {error}")


def _joined(rows: Sequence[dict[str, Any]], log: Columns, layout: Layout) -> dict[str, Any]:
    """One row for a dialogue's turns. A column is kept if it has one value, whichever of the rows hold that."""
    rows = [rows[index] for index in order_of(rows, log.get("time"))]
    said = [turn for row in rows for turn in _said_in(row, log)]
    names = _dialogue_columns(rows, log)
    joined: dict[str, Any] = {}
    for name in names:
        values = {value_of(row, name): row[name] for row in rows if not is_blank(row.get(name))}
        if name == log["dialogue"][0]:
            joined[name] = "\n".join(one_line(turn) for turn in said if turn)
        elif len(values) <= 1:
            joined[name] = next(iter(values.values()), None)
        elif _is_part_of_the_question(name, names, layout):
            raise ValueError(f"{name} differs between the turns; give it once, or pass --rows questions")
    return joined


def _said_in(row: dict[str, Any], log: Columns) -> list[str | None]:
    """A row's turn and its replies. In a sheet, a blank text is no sign that another column holds it."""
    is_sheet_row = all(name in row for name in log["dialogue"])
    if is_sheet_row and all(is_blank(row[name]) for name in log["dialogue"]):
        row = {name: cell for name, cell in row.items() if not isinstance(cell, str) or "html" in plain_name(name)}
    return turns_of(row, log["dialogue"], log["speaker"], log.get("time"))


def _dialogue_columns(rows: Sequence[dict[str, Any]], log: Columns) -> list[str]:
    """The rows' columns, without the speaker and the turn's number."""
    names = dict.fromkeys(name for row in rows for name in row if name not in log["speaker"])
    return [name for name in names if plain_name(name) not in ORDER_KEYS or name in log["id"]]


def _is_part_of_the_question(name: str, names: Sequence[str], layout: Layout) -> bool:
    found = find(names, layout.columns)
    if any(name in found.get(part, ()) for part in _QUESTION_PARTS):
        return True
    tags = layout.options or (layout.task.options if layout.task else [])
    return matching([name], tags) != [None]
