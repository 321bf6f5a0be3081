"""Text that is longer than a spreadsheet's cell: it goes on in further columns, and is never read in part."""

from collections.abc import Mapping
from typing import Any

CELL_UNITS = 32_767
CUT = " [cut]"
_GOES_ON = "[continued]"
# A character takes at most two units.
_PIECE = 16_000
# Spreadsheet programs differ by a few characters in where they cut.
_CUT_SHORT_BY = 16


def units(text: str) -> int:
    """The length as Excel counts it."""
    return len(text.encode("utf-16-le")) // 2


def split_cell(name: str, text: str) -> dict[str, str]:
    """The text under `name`, and what does not fit there under `NAME, part 2` and so on."""
    if units(text) <= 2 * _PIECE:
        return {name: text}
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    cells = {}
    for number, piece in enumerate(pieces, start=1):
        before = f"{_GOES_ON} " if number > 1 else ""
        after = f" {_GOES_ON}" if number < len(pieces) else ""
        cells[_part_name(name, number)] = before + piece + after
    return cells


def with_whole_cell(row: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The row with the pieces of `split_cell` joined again. If one is missing, the text is left looking cut."""
    whole = dict(row)
    number = 2
    while _part_name(name, number) in whole:
        piece = str(whole.pop(_part_name(name, number)) or "")
        text = str(whole.get(name))
        if not text.endswith(_GOES_ON) or not piece.startswith(_GOES_ON):
            break
        whole[name] = text.removesuffix(f" {_GOES_ON}") + piece.removeprefix(f"{_GOES_ON} ")
        number += 1
    return whole


def is_cut(cell: Any, was_edited: bool) -> bool:
    """Whether a cell has lost its end. One that `was_edited` in a spreadsheet may have lost it without a mark."""
    if not isinstance(cell, str) or len(cell) < _PIECE // 4:
        return False
    if cell.rstrip().endswith((CUT, _GOES_ON)):
        return True
    return was_edited and any(0 <= CELL_UNITS - length <= _CUT_SHORT_BY for length in (units(cell), len(cell)))


def _part_name(name: str, number: int) -> str:
    return name if number == 1 else f"{name}, part {number}"
