"""Rows from JSON Lines and JSON documents."""

import json
import re
from collections.abc import Iterator

from rexgot.data import limits
from rexgot.data.text_files import TextFile
from rexgot.errors import InputError, first_line

_WRAPPERS = ("data", "rows", "items", "records", "examples", "questions", "tickets", "results")
_GAP = re.compile("[\\s,\ufeff]*")


def json_lines(file: TextFile, _: object) -> Iterator[limits.Row]:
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


def json_documents(file: TextFile, _: object) -> Iterator[limits.Row]:
    """An array, an object that wraps one, or objects one after another, as CICERO and `jq` have them."""
    if file.path.stat().st_size > limits.PIECE_BYTES:
        raise limits.piece_too_large(file.name, "the JSON document")
    with file.open() as stream:
        text, end, line = stream.read(), 0, 1
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", end, start)
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _invalid(f"{file.name}, line {getattr(error, 'lineno', line)}", error, "correct it there") from None
        if isinstance(value, dict) and not any(key.lower().startswith("dialog") for key in value):
            lists = (value[key] for key in _WRAPPERS if value.get(key) and isinstance(value[key], list))
            value = next((rows for rows in lists if isinstance(rows[0], dict)), value)
        for number, row in enumerate(value, start=1) if isinstance(value, list) else [(line, value)]:
            yield f"{file.name}, {'item' if isinstance(value, list) else 'line'} {number}", row
        line += text.count("\n", start, end)


def _invalid(place: str, error: Exception, fix: str) -> InputError:
    problem = f"nested more than {limits.NESTING} deep" if isinstance(error, RecursionError) else first_line(error)
    return InputError(f"{place}: not valid JSON ({getattr(error, 'msg', problem)}); {fix}")
