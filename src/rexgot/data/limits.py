"""How large an input may be. Each limit is checked before the input is held in memory, where the format allows."""

from collections.abc import Mapping, Sized
from typing import Any

from rexgot.errors import InputError

Row = tuple[str, Any]
"""Where a row stands, for messages, and its content. A row that could not be read is its `InputError`."""

ROW_CHARACTERS = 2_000_000
COLUMNS = 2_000
NESTING = 20
# A JSON array, a workbook's shared strings and a Parquet row group are each read in one piece.
PIECE_BYTES = 256 << 20


def row_too_long(place: str) -> InputError:
    return InputError(f"{place}: the row is over {ROW_CHARACTERS:,} characters; shorten or split it")


def piece_too_large(name: str, piece: str) -> InputError:
    return InputError(f"{name}: {piece} is over {PIECE_BYTES >> 20} MB; split the file, or save it as JSON Lines")


def check_width(place: str, row: Sized) -> None:
    if len(row) > COLUMNS:
        raise InputError(f"{place}: the row has over {COLUMNS:,} columns; remove those that are not needed")


def check_row(place: str, row: Any) -> None:
    """Refuses a row that is no object, or is too wide, too long or too deep."""
    if not isinstance(row, Mapping):
        raise InputError(f"{place}: expected an object with a dialogue; for an array, pass --format json")
    check_width(place, row)
    level: list[Any] = [row]
    size = 0
    for _ in range(NESTING + 1):
        size += sum(len(value) if isinstance(value, str) else 1 for value in level)
        if size > ROW_CHARACTERS:
            raise row_too_long(place)
        level = _one_level_down(level)
        if not level:
            return
    raise InputError(f"{place}: the row is nested more than {NESTING} deep; flatten it")


def _one_level_down(values: list[Any]) -> list[Any]:
    inner: list[Any] = []
    for value in values:
        # Most values are text, and the test for a mapping is slow.
        if type(value) is str:
            continue
        if isinstance(value, Mapping):
            inner.extend(value.values())
        elif isinstance(value, list | tuple):
            inner.extend(value)
    return inner
