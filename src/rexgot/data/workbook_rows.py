"""Rows from xlsx."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from rexgot.data import limits
from rexgot.data.layout import Layout
from rexgot.data.sheet_rows import Line, find_header, rows_below, width
from rexgot.errors import InputError, RexgotError, first_line


def workbook_rows(name: str, path: Path, layout: Layout) -> Iterator[limits.Row]:
    import openpyxl

    with path.open("rb") as file:
        try:
            if any(part.file_size > limits.PIECE_BYTES for part in zipfile.ZipFile(file).infolist()):
                raise limits.piece_too_large(name, "a part of the workbook")
            # openpyxl warns of each style and extension that it does not keep.
            warnings.filterwarnings("ignore", module="openpyxl")
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
                sheet, header = _choose_sheet(name, workbook, layout)
                where = f"{name}, sheet {sheet.title}, row"
                yield from rows_below(header, _lines(sheet), layout, where, may_overflow=True)
        except RexgotError:
            raise
        except Exception as error:
            # A damaged workbook fails in zipfile, zlib, the XML parser or openpyxl, each with errors of its own.
            raise InputError(f"{name}: not a readable workbook ({first_line(error)}); save it again as xlsx") from None


def _choose_sheet(name: str, workbook: Any, layout: Layout) -> tuple[Any, Line]:
    """The one sheet that has a header, and that header."""
    found = []
    for sheet in _candidate_sheets(name, workbook, layout):
        if header := find_header(_lines(sheet), layout):
            found.append((sheet, header))
    if len(found) > 1:
        titles = " and ".join(sheet.title for sheet, _ in found)
        raise InputError(f"{name}: the sheets {titles} could each be meant; pass --sheet NAME, or keep only one")
    if not found:
        raise layout.no_header(name)
    return found[0]


def _candidate_sheets(name: str, workbook: Any, layout: Layout) -> list[Any]:
    if not layout.sheet:
        return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if layout.sheet not in workbook.sheetnames:
        raise InputError(f"{name}: has no sheet {layout.sheet!r}; use one of {', '.join(workbook.sheetnames)}")
    return [workbook[layout.sheet]]


def _lines(sheet: Any) -> Iterator[Line]:
    """A sheet's rows. A cell that is merged downwards has its value in each of its rows."""
    from openpyxl.utils.escape import unescape

    last_rows = _merged_cells(sheet)
    # Some programs write a wrong size.
    sheet.reset_dimensions()
    # For each column, the last row and the value of the latest merged cell.
    merged: dict[int, tuple[int, Any]] = {}
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = [unescape(cell) if isinstance(cell, str) else cell for cell in values]
        if width(cells):
            _fill_merged(cells, number, merged)
        for column, cell in enumerate(cells):
            if (number, column) in last_rows:
                merged[column] = (last_rows[number, column], cell)
        yield Line(number, cells)


def _fill_merged(cells: list[Any], number: int, merged: dict[int, tuple[int, Any]]) -> None:
    for column, (last_row, value) in merged.items():
        if number <= last_row:
            while len(cells) <= column:
                cells.append(None)
            cells[column] = value


def _merged_cells(sheet: Any) -> dict[tuple[int, int], int]:
    """The last row of each merged cell, by its first row (from 1) and its first column (from 0)."""
    from openpyxl.utils import range_boundaries

    # A sheet that is streamed does not list its merged cells.
    with sheet._get_source() as source:
        references = re.findall(rb'mergeCell ref="([\w:]+)"', source.read())
    ranges = [range_boundaries(reference.decode()) for reference in references]
    return {(top, left - 1): bottom for left, top, _, bottom in ranges}
