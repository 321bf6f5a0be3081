"""Rows from JSON Lines and JSON arrays."""

import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from rexgot.data import limits
from rexgot.data.rows import Row
from rexgot.errors import InputError, first_line
from rexgot.text_files import open_text

_WRAPPERS = ("data", "rows", "items", "records", "examples", "questions")
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")


def json_rows(name: str, path: Path) -> Iterator[Row]:
    """The content decides between lines and one document, since CICERO's `.json` files are JSON Lines."""
    with open_text(path) as file:
        start = file.read(4096).lstrip()
    whole = start.startswith("[") or re.match(r'\{\s*(\n|"\w+"\s*:\s*\[\s*\n)', start)
    wrapped = re.match(rf'\{{\s*"({"|".join(_WRAPPERS)})"\s*:\s*\[', start)
    for place, row in _document(name, path) if whole or wrapped else json_lines(name, path):
        inner = [row[key] for key in _WRAPPERS if _lists_objects(row.get(key))] if isinstance(row, dict) else []
        if inner and not any(str(key).lower().startswith("dialog") for key in row):
            yield from ((f"{place}, item {number}", each) for number, each in enumerate(inner[0], start=1))
        else:
            yield place, row


def _lists_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def json_lines(name: str, path: Path) -> Iterator[Row]:
    with open_text(path) as file:
        for number in count(1):
            place = f"{name}, line {number}"
            if not (line := file.readline(limits.ROW_CHARACTERS + 1)):
                return
            if len(line) > limits.ROW_CHARACTERS:
                yield place, limits.row_too_long(place)
                _skip_rest(line, file)
            elif text := line.strip().lstrip("\ufeff"):
                try:
                    row = json.loads(text)
                except (ValueError, RecursionError) as error:
                    row = InputError(f"{place}: not valid JSON ({_problem(error)}); write one JSON object per line")
                yield place, row


def _skip_rest(line: str, file: TextIO) -> None:
    while line and not line.endswith("\n"):
        line = file.readline(limits.ROW_CHARACTERS)


def _document(name: str, path: Path) -> Iterator[Row]:
    """Decodes row by row, so that each has a line number."""
    if path.stat().st_size > limits.PIECE_BYTES:
        raise limits.piece_too_large(name, "the JSON document")
    with open_text(path) as file:
        text = file.read().rstrip()
    array = text.lstrip().startswith("[")
    position, line, counted, decoder = text.index("[") + 1 if array else 0, 1, 0, json.JSONDecoder()
    for number in count(1):
        gap = _BETWEEN_ROWS.match(text, position)
        position = gap.end() if gap else position
        if position == len(text) - array and text.endswith("]" if array else ""):
            return
        line, counted = line + text.count("\n", counted, position), position
        try:
            row, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", line)
            raise InputError(f"{name}, line {line}: not valid JSON ({_problem(error)}); correct it there") from None
        yield f"{name}, line {line}" + f", item {number}" * (array and line == 1), row


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"nested more than {limits.NESTING} deep"
    return error.msg if isinstance(error, json.JSONDecodeError) else first_line(error)
