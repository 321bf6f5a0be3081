"""Rows from JSON Lines and JSON documents."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rexgot.data import limits
from rexgot.data.columns import named
from rexgot.data.layout import Layout
from rexgot.data.text_files import TextFile
from rexgot.errors import InputError, first_line

_WRAPPERS = ("data", "rows", "items", "records", "examples", "questions", "tickets", "results")
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")


def json_lines(file: TextFile, layout: Layout) -> Iterator[limits.Row]:
    if not layout.format and _is_one_array(file):
        yield from json_documents(file, layout)
        return
    for number, line in enumerate(file.lines(limits.ROW_CHARACTERS), start=1):
        place = f"{file.name}, line {number}"
        if len(line) > limits.ROW_CHARACTERS:
            yield place, limits.row_too_long(place)
        elif line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                row = _invalid(place, error, "write one JSON object per line, or pass --format json or --format csv")
            yield place, row


def _is_one_array(file: TextFile) -> bool:
    """Whether the first line opens an array that it does not close."""
    first = next((line.strip() for line in file.lines(limits.ROW_CHARACTERS) if line.strip()), "")
    return first.startswith("[") and not first.endswith("]")


def json_documents(file: TextFile, _: object) -> Iterator[limits.Row]:
    """An array, an object that wraps one, or objects one after another, as CICERO and `jq` have them."""
    if file.path.stat().st_size > limits.PIECE_BYTES:
        raise limits.piece_too_large(file.name, "the JSON document")
    for line, document in _documents(file):
        value = _unwrapped(f"{file.name}, line {line}", document)
        if isinstance(value, list):
            for number, row in enumerate(value, start=1):
                yield f"{file.name}, item {number}", row
        else:
            yield f"{file.name}, line {line}", value


def _documents(file: TextFile) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the file, with the line on which it starts."""
    text = "".join(file.lines(limits.PIECE_BYTES))
    line = 1
    end = 0
    while found := _NEXT_VALUE.search(text, end):
        start = found.start()
        line += text.count("\n", end, start)
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _invalid(f"{file.name}, line {getattr(error, 'lineno', line)}", error, "correct it there") from None
        yield line, value
        line += text.count("\n", start, end)


def _unwrapped(place: str, value: Any) -> Any:
    """The rows in an object such as `{"data": [...]}`, unless the object is a row itself."""
    if not isinstance(value, dict) or any(key.lower().startswith("dialog") for key in value):
        return value
    tables = [key for key, rows in value.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)]
    wrappers = [key for key in _WRAPPERS if key in tables]
    if not wrappers:
        return value
    rows = value[wrappers[0]]
    for key in tables:
        if key != wrappers[0] and named("dialogue", [key]):
            return value
        if key != wrappers[0] and value[key][0].keys() == rows[0].keys():
            raise InputError(f"{place}: has rows under both {wrappers[0]} and {key}; put them in one list")
    return rows


def _invalid(place: str, error: Exception, fix: str) -> InputError:
    problem = f"nested more than {limits.NESTING} deep" if isinstance(error, RecursionError) else first_line(error)
    return InputError(f"{place}: not valid JSON ({getattr(error, 'msg', problem)}); {fix}")
