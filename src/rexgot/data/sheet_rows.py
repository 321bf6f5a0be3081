"""Rows from CSV, TSV and xlsx: find the header, then name the cells below it."""

import csv
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rexgot.data import limits
from rexgot.data.cells import as_text, is_blank
from rexgot.data.layout import Layout
from rexgot.data.rows import Row
from rexgot.errors import InputError, RexgotError, RexgotWarning, first_line
from rexgot.text_files import TextFile

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50

Line = tuple[int, Sequence[Any]]


class _Header(NamedTuple):
    """Ordered by how much it looks like a header."""

    recognised: int
    filled: int
    number: int
    cells: Sequence[Any]


def _find_header(lines: Iterable[Line], layout: Layout) -> _Header | None:
    candidates = []
    # With the wrong delimiter, quotes stop making sense further down.
    with suppress(InputError):
        for number, cells in islice(lines, _HEADER_WITHIN):
            names = [cell for cell in cells if isinstance(cell, str) and 0 < len(cell.strip()) < 100]
            if "dialogue" in (found := layout.find(names)):
                candidates.append(_Header(len(found), len(names), number, cells))
    return max(candidates, key=lambda header: header[:2], default=None)


def _no_header(name: str, layout: Layout) -> InputError:
    wanted = layout.columns.get("dialogue", ["dialogue"])[0]
    return InputError(f"{name}: no header row has a column {wanted!r}; add one, or pass --column dialogue=NAME")


def _names(cells: Sequence[Any]) -> list[str]:
    """A repeated name gets trailing underscores, so that it means the same and keeps its own cell."""
    names: list[str] = []
    for cell in cells:
        name = as_text(cell).strip()
        while name and name in names:
            name += "_"
        names.append(name)
    return names


def _below(header: _Header, lines: Iterable[Line], where: str, may_overflow: bool) -> Iterator[Row]:
    names = _names(header.cells)
    for number, cells in lines:
        if number <= header.number or all(map(is_blank, cells)) or cells == header.cells:
            continue
        place = f"{where} {number}"
        if not may_overflow and not all(map(is_blank, cells[len(names) :])):
            yield place, InputError(f"{place}: has more cells than the header; quote the text that holds a delimiter")
            continue
        row = dict.fromkeys(filter(None, names))
        for column, cell in enumerate(cells):
            name = names[column] if column < len(names) else ""
            if name or not is_blank(cell):
                row[name or f"column {column + 1}"] = cell
        yield place, row


def delimited_rows(file: TextFile, layout: Layout) -> Iterator[Row]:
    """The delimiter is the one under which a header appears."""
    headers = {each: header for each in _DELIMITERS if (header := _find_header(_records(file, each), layout))}
    if not headers:
        raise _no_header(file.name, layout)
    delimiter = max(headers, key=lambda each: headers[each][:2])
    return _below(headers[delimiter], _records(file, delimiter), f"{file.name}, line", may_overflow=False)


def _records(file: TextFile, delimiter: str) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    start, size = 1, 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for line in limits.lines(file):
            size += len(line)
            if size > limits.ROW_CHARACTERS:
                raise limits.row_too_long(f"{file.name}, line {start}")
            yield line

    reader = csv.reader(bounded(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield start, cells
            start, size = reader.line_num + 1, 0
    except csv.Error as error:
        fix = "quote the whole cell, and double the quotes inside it"
        raise InputError(f"{file.name}, line {start}: broken quotes ({error}); {fix}") from None


def workbook_rows(name: str, path: Path, layout: Layout) -> Iterator[Row]:
    import openpyxl

    try:
        with path.open("rb") as file:
            if any(part.file_size > limits.PIECE_BYTES for part in zipfile.ZipFile(file).infolist()):
                raise limits.piece_too_large(name, "a part of the workbook")
            # openpyxl warns of each style and extension that it does not keep.
            warnings.filterwarnings("ignore", module="openpyxl")
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
                sheet, header = _choose_sheet(name, workbook, layout)
                yield from _below(header, _cells(sheet), f"{name}, sheet {sheet.title}, row", may_overflow=True)
    except RexgotError:
        raise
    except Exception as error:
        # A damaged workbook fails in zipfile, zlib, the XML parser or openpyxl, each with errors of its own.
        raise InputError(f"{name}: not a readable workbook ({first_line(error)}); save it again as xlsx") from None


def _choose_sheet(name: str, workbook: Any, layout: Layout) -> tuple[Any, _Header]:
    if layout.sheet and layout.sheet not in workbook.sheetnames:
        raise InputError(f"{name}: has no sheet {layout.sheet!r}; use one of {', '.join(workbook.sheetnames)}")
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    sheets = [workbook[layout.sheet]] if layout.sheet else visible
    found = [(sheet, header) for sheet in sheets if (header := _find_header(_cells(sheet), layout))]
    if not found:
        raise _no_header(name, layout)
    best = [each for each in found if each[1].recognised == max(header.recognised for _, header in found)]
    if len(best) > 1:
        message = f"{name}: only the sheet {best[0][0].title} was read; pass --sheet to read {best[1][0].title}"
        warnings.warn(message, RexgotWarning, stacklevel=1)
    return best[0]


def _cells(sheet: Any) -> Iterator[Line]:
    from openpyxl.utils.escape import unescape

    # Some programs write a wrong size.
    sheet.reset_dimensions()
    for number, cells in enumerate(sheet.iter_rows(values_only=True), start=1):
        yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
