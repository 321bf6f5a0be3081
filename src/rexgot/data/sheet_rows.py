"""What CSV, TSV and xlsx share: finding the header, and naming the cells below it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any, NamedTuple

from rexgot.data import limits
from rexgot.data.cells import distinct_names, is_blank
from rexgot.data.layout import Layout
from rexgot.errors import InputError

_HEADER_WITHIN = 50
_TITLE_ROWS = 8


class Line(NamedTuple):
    """A sheet's row, numbered from 1."""

    number: int
    cells: Sequence[Any]


def width(cells: Sequence[Any]) -> int:
    """The number of cells up to the last that is filled."""
    return max((column for column, cell in enumerate(cells, start=1) if not is_blank(cell)), default=0)


def find_header(lines: Iterable[Line], layout: Layout) -> Line | None:
    """The first row that can be one, unless it is a title: a wider one soon follows, with a wider table below it."""
    start: list[Line] = []
    # With the wrong delimiter, quotes stop making sense further down.
    with suppress(InputError):
        start.extend(islice(lines, _HEADER_WITHIN))
    candidates = [index for index, line in enumerate(start) if layout.is_header(line.cells[: limits.COLUMNS])]
    if not candidates:
        return None
    first, *later = candidates
    if "dialogue" not in layout.columns and _is_inside_a_table(start[first], start[:first]):
        return None
    title_width = width(start[first].cells)
    rivals = [
        start[index]
        for index in later
        if index < first + _TITLE_ROWS and _table_width(start[index + 1 :]) > title_width
    ]
    return max([start[first], *rivals], key=lambda line: width(line.cells))


def _is_inside_a_table(line: Line, above: Sequence[Line]) -> bool:
    """Under a row that is as wide, a cell such as `chat` is a value in a table whose columns have other names."""
    widths_upwards = (width(each.cells) for each in reversed(above))
    widest = max(takewhile(lambda each: each > 0, widths_upwards), default=0)
    return 1 < width(line.cells) <= widest


def _table_width(lines: Sequence[Line]) -> int:
    """The width of the narrower of the first two filled rows. A second cell counts even if it is blank."""
    filled = [line.cells for line in lines if width(line.cells)]
    return min((max(width(cells), min(len(cells), 2)) for cells in filled[:2]), default=0)


def rows_below(
    header: Line, lines: Iterable[Line], layout: Layout, where: str, may_overflow: bool
) -> Iterator[limits.Row]:
    """The filled rows under the header, as dicts. One that is wider than the header is bad, unless `may_overflow`."""
    limits.check_width(f"{where} {header.number}", header.cells[: width(header.cells)])
    names = distinct_names(header.cells)
    headings = _filled(header.cells)
    for number, cells in lines:
        if number <= header.number or not width(cells):
            continue
        place = f"{where} {number}"
        if _repeats_headings(cells, headings) and layout.is_header(cells):
            if _filled(cells) == headings:
                continue
            # A survey may have a second header right under the first.
            if number > header.number + 1:
                raise InputError(f"{place}: is the header of a table with other columns; give each table its own file")
        if not may_overflow and width(cells) > len(names):
            yield place, InputError(f"{place}: has more cells than the header; quote the text that holds a delimiter")
        else:
            yield place, _named(cells, names)


def _filled(cells: Sequence[Any]) -> dict[int, str]:
    return {column: str(cell).strip() for column, cell in enumerate(cells) if not is_blank(cell)}


def _repeats_headings(cells: Sequence[Any], headings: Mapping[int, str]) -> bool:
    """Whether most of the headings come again, as where two tables were joined. One alone may be a row's text."""
    texts = {cell.strip() for cell in cells if isinstance(cell, str)}
    return len(texts.intersection(headings.values())) > max(1, len(headings) / 2)


def _named(cells: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
    """Every named column, and each filled cell that has no name as `column N`."""
    row = dict.fromkeys(name for name in names if name)
    for column, cell in enumerate(cells):
        if column < len(names) and names[column]:
            row[names[column]] = cell
        elif not is_blank(cell):
            row[f"column {column + 1}"] = cell
    return row
