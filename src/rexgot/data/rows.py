"""Rows, and the questions in them."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rexgot.errors import InputError, first_line
from rexgot.question import Question

Row = tuple[str, Any]
"""Where a row stands, for messages, and its content."""

_FIELDS = {
    **{name: name for name in Question.model_fields},
    "choices": "options",
    "correct answers": "answer",
}


def json_lines(path: Path) -> Iterator[Row]:
    """The rows of a JSON Lines file; `-` is standard input."""
    if str(path) == "-":
        yield from _parse("standard input", sys.stdin.buffer)
        return
    try:
        with path.open("rb") as file:
            yield from _parse(str(path), file)
    except OSError as error:
        raise InputError(f"{path}: cannot read ({error.strerror}); check the path") from None


def _parse(name: str, lines: Iterable[bytes]) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        place = f"{name}, line {number}"
        try:
            if text := line.decode("utf-8-sig").strip():
                yield place, json.loads(text)
        except UnicodeDecodeError:
            raise InputError(f"{place}: not UTF-8 text; save the file as UTF-8") from None
        except (ValueError, RecursionError) as error:
            problem = error.msg if isinstance(error, json.JSONDecodeError) else first_line(error)
            raise InputError(f"{place}: not valid JSON ({problem}); write one JSON object per line") from None


def to_question(place: str, row: Any) -> Question:
    """Takes our field names or CICERO's, in any case. Other fields are ignored."""
    if not isinstance(row, Mapping):
        raise InputError(f"{place}: expected an object with dialogue, target, question and options")
    fields: dict[str, Any] = {}
    for key, value in row.items():
        name = _FIELDS.get(str(key).lower().replace("_", " ").strip())
        if name in fields:
            raise InputError(f"{place}: two fields both give the {name}; remove {key!r} or the other")
        if name and value is not None:
            fields[name] = str(value) if name == "id" else value
    for name in ("dialogue", "question", "options"):
        if name not in fields:
            raise InputError(f"{place}: {name} is missing; add that field")
    return Question.checked(place, **fields)
