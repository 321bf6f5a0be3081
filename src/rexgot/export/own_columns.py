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
        names, placed = {column.name for column in self.columns}, {}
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
        sizes = {
            number: {"width": size.width, "hidden": size.hidden}
            for size in sheet.column_dimensions.values()
            for number in range(size.min or 1, min(size.max or 0, len(header)) + 1)
        }
        self._corners = {
            place: sheet.cell(area.min_row, area.min_col) for area in sheet.merged_cells.ranges for place in area.cells
        }
        rows = list(sheet.iter_rows(min_row=header[0].row + 1))
        self.columns, self._places = [], dict[str, int]()
        for place, cell in enumerate(header):
            name = _text(cell.value)
            if name in names or (not name and any(row[place].value is not None for row in rows)):
                key = name if name and name not in self._places else f"\0{place}"
                self._places[key] = place
                self.columns.append(Column(key, unescape(as_text(cell.value)), **sizes.get(place + 1, {})))
        self._named = [key for key in self._places if key in names]
        self._first = rows[0]
        self._rows = defaultdict[tuple[str, ...], deque[Any]](deque)
        for row in rows:
            self._rows[tuple(_text(self._value(row[self._places[key]])) for key in self._named)].append(row)

    def cells(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        """Call it once for each row, in their order."""
        if alike := self._rows.get(tuple(_text(row.get(key)) for key in self._named)):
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
        if (name := find(each, data.column_names)) is None:
            raise InputError(f"--by {each}: there is no such column; use one of {', '.join(data.column_names)[:200]}")
        cells = (item.row.get(name) for item in data)
        values[name] = ["(blank)" if is_blank(cell) else str(cell).strip() for cell in cells]
    return values


def _header(book: Any, sheet_name: str | None, names: Collection[str]) -> tuple[Any, Any]:
    """The first row that has the most of the names that were read, and its sheet."""
    sheets = [book[sheet_name]] if sheet_name else [each for each in book.worksheets if each.sheet_state == "visible"]
    rows = [(sheet, row) for sheet in sheets for row in sheet.iter_rows(max_row=min(sheet.max_row, _HEADER_WITHIN))]
    return max(rows, key=lambda found: len({_text(cell.value) for cell in found[1]} & set(names)))


def _text(value: Any) -> str:
    return unescape("" if value is None else str(value)).strip()
