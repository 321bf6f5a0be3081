"""The user's own columns, for a sheet that adds to them or a score by their values."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from rexgot.data.cells import as_text, is_blank
from rexgot.data.loading import Data
from rexgot.errors import InputError
from rexgot.export.workbook import Column, Styled
from rexgot.option import find

_HEADER_WITHIN = 50


def apart(name: str, clashes: Callable[[str], bool], theirs: Container[str]) -> str:
    """A user's column whose name clashes with one of ours becomes `input_NAME`."""
    free = name
    while clashes(free) or (free != name and free in theirs):
        free = f"input_{free}"
    return free


class OwnColumns:
    """The columns of rows that have no looks to keep. Each is keyed by the name that it was read under."""

    def __init__(self, names: Iterable[str]) -> None:
        self.columns = [Column(name) for name in names]

    def cells(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        return row

    def beside(self, clashes: Callable[[str], bool], left_out: Container[str] = ()) -> dict[str, Column]:
        """Each column by its key, renamed if it clashes."""
        names = {column.name for column in self.columns}
        placed = {}
        for column in self.columns:
            if column.name not in left_out:
                name = apart(column.name, clashes, names)
                placed[column.name] = column if name == column.name else column._replace(name=name, title=None)
        return placed


class WorkbookColumns(OwnColumns):
    """The columns of a workbook, in their places and under their own headings, with each cell's format and link.

    A row is found again by its values. One that joins several of the sheet's rows takes the looks of the first row.
    """

    def __init__(self, path: Path, sheet_name: str | None, names: Collection[str]) -> None:
        sheet, header = _header(openpyxl.load_workbook(path, data_only=True), sheet_name, names)
        self._corners = _merged_corners(sheet)
        rows = list(sheet.iter_rows(min_row=header[0].row + 1))
        self.columns = []
        self._places: dict[str, int] = {}
        self._add_columns(sheet, header, rows, names)
        self._named = [key for key in self._places if key in names]
        self._first = rows[0]
        self._rows = defaultdict[tuple[str, ...], deque[Any]](deque)
        for row in rows:
            values = (self._value(row[self._places[key]]) for key in self._named)
            self._rows[tuple(map(_text, values))].append(row)

    def _add_columns(self, sheet: Any, header: Any, rows: list[Any], names: Collection[str]) -> None:
        """Add each column that was read, and each that has values but no heading."""
        sizes = _column_sizes(sheet, len(header))
        for place, cell in enumerate(header):
            name = _text(cell.value)
            has_only_values = not name and any(row[place].value is not None for row in rows)
            if name in names or has_only_values:
                # A blank or repeated heading gets a key that no name can equal.
                key = name if name and name not in self._places else f"\0{place}"
                self._places[key] = place
                self.columns.append(Column(key, unescape(as_text(cell.value)), **sizes.get(place + 1, {})))

    def cells(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        """The row's values, each with the cell that it is to look like. Call it once for each row, in their order."""
        alike = self._rows.get(tuple(_text(row.get(key)) for key in self._named))
        if alike:
            cells = alike.popleft()
            return {key: Styled(self._value(cells[place]), cells[place]) for key, place in self._places.items()}
        return {key: Styled(row.get(key), self._first[place], is_own=False) for key, place in self._places.items()}

    def _value(self, cell: Any) -> Any:
        return self._corners.get((cell.row, cell.column), cell).value


def own_columns(source: str | Path, sheet: str | None, names: Collection[str]) -> OwnColumns:
    path = Path(source)
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm") and path.is_file()
    return WorkbookColumns(path, sheet, names) if is_workbook else OwnColumns(names)


def column_values(data: Data, wanted: Iterable[str]) -> dict[str, list[str]]:
    """The text of each wanted column in every row."""
    values = {}
    for each in wanted:
        name = find(each, data.column_names)
        if name is None:
            raise InputError(f"--by {each}: there is no such column; use one of {', '.join(data.column_names)[:200]}")
        cells = (item.row.get(name) for item in data)
        values[name] = ["(blank)" if is_blank(cell) else str(cell).strip() for cell in cells]
    return values


def _header(book: Any, sheet_name: str | None, names: Collection[str]) -> tuple[Any, Any]:
    """The first row that has the most of the names that were read, and its sheet."""
    sheets = [book[sheet_name]] if sheet_name else [each for each in book.worksheets if each.sheet_state == "visible"]
    rows = [(sheet, row) for sheet in sheets for row in sheet.iter_rows(max_row=min(sheet.max_row, _HEADER_WITHIN))]
    return max(rows, key=lambda found: len({_text(cell.value) for cell in found[1]} & set(names)))


def _column_sizes(sheet: Any, columns: int) -> dict[int, dict[str, Any]]:
    """The width of each column and whether it is hidden, by its number from 1."""
    sizes = {}
    for span in sheet.column_dimensions.values():
        last = min(span.max or 0, columns)
        for number in range(span.min or 1, last + 1):
            sizes[number] = {"width": span.width, "hidden": span.hidden}
    return sizes


def _merged_corners(sheet: Any) -> dict[tuple[int, int], Any]:
    """For each place in a merged area, the top left cell, which alone holds the value."""
    return {place: sheet.cell(area.min_row, area.min_col) for area in sheet.merged_cells.ranges for place in area.cells}


def _text(value: Any) -> str:
    return unescape("" if value is None else str(value)).strip()
