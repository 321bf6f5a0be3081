"""Rows from JSON Lines and JSON documents."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from rexgot.data import limits
from rexgot.data.rows import Row
from rexgot.errors import InputError, first_line
from rexgot.text_files import TextFile

_WRAPPERS = ("data", "rows", "items", "records", "examples", "questions")


def json_rows(file: TextFile) -> Iterator[Row]:
    """The first line decides between lines and a document, since CICERO's `.json` files are JSON Lines."""
    first = next((line.strip() for line in limits.lines(file) if line.strip()), "")
    unfinished = first.endswith(("{", "[", ",")) or (len(first) > limits.ROW_CHARACTERS and file.path.suffix == ".json")
    for place, row in _documents(file) if first.startswith("[") or unfinished else json_lines(file):
        inner = [row[key] for key in _WRAPPERS if _lists_objects(row.get(key))] if isinstance(row, dict) else []
        if inner and not any(str(key).lower().startswith("dialog") for key in row):
            yield from _items(place, inner[0])
        else:
            yield place, row


def _lists_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _items(place: str, rows: list[Any]) -> Iterator[Row]:
    return ((f"{place}, item {number}", row) for number, row in enumerate(rows, start=1))


def json_lines(file: TextFile) -> Iterator[Row]:
    for number, line in enumerate(limits.lines(file), start=1):
        place = f"{file.name}, line {number}"
        if len(line) > limits.ROW_CHARACTERS:
            yield place, limits.row_too_long(place)
        elif line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                row = InputError(f"{place}: not valid JSON ({_problem(error)}); write one JSON object per line")
            yield place, row


def _documents(file: TextFile) -> Iterator[Row]:
    """One array, or indented objects one after another, as `jq` prints them."""
    if file.path.stat().st_size > limits.PIECE_BYTES:
        raise limits.piece_too_large(file.name, "the JSON document")
    with file.open() as stream:
        text, position, numbers = stream.read().rstrip(), 0, count(1)
    while position < len(text):
        if text[position] in " \t\n,\ufeff":
            position += 1
            continue
        try:
            value, position = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            place = f"{file.name}, line {getattr(error, 'lineno', 1)}"
            raise InputError(f"{place}: not valid JSON ({_problem(error)}); correct it there") from None
        yield from (
            _items(file.name, value) if isinstance(value, list) else [(f"{file.name}, object {next(numbers)}", value)]
        )


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"nested more than {limits.NESTING} deep"
    return error.msg if isinstance(error, json.JSONDecodeError) else first_line(error)
