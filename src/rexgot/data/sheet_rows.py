"""Rows from CSV, TSV and xlsx: find the header, then name the cells below it."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from rexgot.data import limits
from rexgot.data.cells import as_text, is_blank
from rexgot.data.layout import Layout
from rexgot.data.text_files import TextFile
from rexgot.errors import InputError, RexgotError, first_line

_HEADER_WITHIN, _TITLE_ROWS = 50, 8
_NO_DELIMITER = "\x1f"
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_LIKE_ROWS = re.compile(r".*+(\n[^\t\n]*+\t.*+|\n(?=\n))++")
_GUARD = re.compile(r"^'(?=\s*[=+\-@])")

Line = tuple[int, Sequence[Any]]


def _header(lines: Iterable[Line], layout: Layout) -> Line | None:
    """The first row that can be one, unless it is a title: a wider one soon follows, with a wider table below it."""
    start: list[Line] = []
    # With the wrong delimiter, quotes stop making sense further down.
    with suppress(InputError):
        start.extend(islice(lines, _HEADER_WITHIN))
    found = [at for at, (_, cells) in enumerate(start) if layout.is_header(cells[: limits.COLUMNS])]
    widths, first = [_width(cells) for _, cells in start], min(found, default=0)
    # Under a row that is as wide, a cell such as `chat` is a value in a table whose columns have other names.
    above = max(takewhile(bool, reversed(widths[:first])), default=0)
    if not found or (1 < widths[first] <= above and "dialogue" not in layout.columns):
        return None
    below = {at: [max(_width(row), len(row[:2])) for _, row in start[at + 1 :] if _width(row)] for at in found[1:]}
    rivals = [at for at in below if at < first + _TITLE_ROWS and min(below[at][:2], default=0) > widths[first]]
    return start[max([first, *rivals], key=widths.__getitem__)]


def _width(cells: Sequence[Any]) -> int:
    return max((column for column, cell in enumerate(cells, start=1) if not is_blank(cell)), default=0)


def _below(header: Line, lines: Iterable[Line], where: str, may_overflow: bool) -> Iterator[limits.Row]:
    limits.check_width(f"{where} {header[0]}", header[1][: _width(header[1])])
    names: list[str] = []
    for name in (as_text(cell).strip() for cell in header[1]):
        # A repeated name gets trailing underscores, so that it means the same and keeps its own cell.
        while name and name in names:
            name += "_"
        names.append(name)
    for number, cells in lines:
        if number <= header[0] or not _width(cells) or cells == header[1]:
            continue
        place = f"{where} {number}"
        if not may_overflow and _width(cells) > len(names):
            yield place, InputError(f"{place}: has more cells than the header; quote the text that holds a delimiter")
            continue
        row = dict.fromkeys(filter(None, names))
        for column, cell in enumerate(cells):
            if (name := names[column] if column < len(names) else "") or not is_blank(cell):
                row[name or f"column {column + 1}"] = cell
        yield place, row


def delimited_header(file: TextFile, layout: Layout) -> tuple[str, Line | None]:
    """The delimiter is the one that parts the header, whatever the cells below hold."""
    headers = {each: _header(_records(file, each, strict=False), layout) for each in layout.delimiter or ",;\t|"}
    ranks = {each: (len(found[1]) > 1, -found[0], len(found[1])) for each, found in headers.items() if found}
    return (best := max(ranks, key=ranks.__getitem__, default=",")), headers.get(best)


def delimited_rows(file: TextFile, layout: Layout) -> Iterator[limits.Row]:
    delimiter, header = delimited_header(file, layout)
    if not header:
        raise layout.no_header(file.name)
    unquoted = delimiter == "\t" and header[1][1:] and _has_a_row_a_line(file, header[0], len(header[1]))
    records = _tabbed(file) if unquoted else _records(file, delimiter if header[1][1:] else _NO_DELIMITER, strict=True)
    if "checked" in header[1]:
        # A review sheet, whose apostrophes only keep a spreadsheet from running the text.
        lines = ((number, [_GUARD.sub("", cell) for cell in cells]) for number, cells in chain([header], records))
        header, records = next(lines), lines
    return _below(header, records, f"{file.name}, line", may_overflow=False)


def _has_a_row_a_line(file: TextFile, start: int, width: int) -> bool:
    widths = {len(cells) for _, cells in islice(_tabbed(file), start, None) if _width(cells)} or {width}
    for number, cells in _records(file, "\t", strict=False) if min(widths) < width >= max(widths) else ():
        if any(cell.count("\t") >= width - 1 and _LIKE_ROWS.fullmatch(cell) for cell in cells):
            fix = "give each line as many tabs as the header, or save the file as CSV"
            raise InputError(f"{file.name}, line {number}: a quote here may be text or may join the next lines; {fix}")
    return widths == {width}


def _tabbed(file: TextFile) -> Iterator[Line]:
    """Most programs write TSV a row a line, with no quoting, so quotes count only if they enclose a cell."""
    for number, line in enumerate(file.lines(limits.ROW_CHARACTERS), start=1):
        cells = line.rstrip("\n").split("\t")
        yield number, [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]


def _records(file: TextFile, delimiter: str, strict: bool) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    start, size = 1, 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for line in file.lines(limits.ROW_CHARACTERS):
            if (size := size + len(line)) > limits.ROW_CHARACTERS:
                raise limits.row_too_long(f"{file.name}, line {start}")
            yield line

    reader = csv.reader(bounded(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield start, cells
            start, size = reader.line_num + 1, 0
    except csv.Error:
        fix = "quote the whole cell, and double the quotes inside it"
        raise InputError(f"{file.name}, line {start}: broken quotes; {fix}") from None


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
                yield from _below(header, _cells(sheet), f"{name}, sheet {sheet.title}, row", may_overflow=True)
        except RexgotError:
            raise
        except Exception as error:
            # A damaged workbook fails in zipfile, zlib, the XML parser or openpyxl, each with errors of its own.
            raise InputError(f"{name}: not a readable workbook ({first_line(error)}); save it again as xlsx") from None


def _choose_sheet(name: str, workbook: Any, layout: Layout) -> tuple[Any, Line]:
    if layout.sheet and layout.sheet not in workbook.sheetnames:
        raise InputError(f"{name}: has no sheet {layout.sheet!r}; use one of {', '.join(workbook.sheetnames)}")
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    sheets = [workbook[layout.sheet]] if layout.sheet else visible
    found = [(sheet, header) for sheet in sheets if (header := _header(_cells(sheet), layout))]
    if len(found) > 1:
        titles = " and ".join(sheet.title for sheet, _ in found)
        raise InputError(f"{name}: the sheets {titles} could each be meant; pass --sheet NAME, or keep only one")
    if not found:
        raise layout.no_header(name)
    return found[0]


def _cells(sheet: Any) -> Iterator[Line]:
    """A cell that is merged downwards has its value in each of its rows."""
    from openpyxl.utils import range_boundaries
    from openpyxl.utils.escape import unescape

    # A sheet that is streamed does not list its merged cells, and some programs write a wrong size.
    with sheet._get_source() as source:
        merges = [range_boundaries(ref.decode()) for ref in re.findall(rb'mergeCell ref="([\w:]+)"', source.read())]
    sheet.reset_dimensions()
    last_rows = {(top, left - 1): bottom for left, top, _, bottom in merges}
    held: dict[int, tuple[int, Any]] = {}
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = [unescape(cell) if isinstance(cell, str) else cell for cell in values]
        held = {column: merged for column, merged in held.items() if number <= merged[0]}
        for column, (_, value) in held.items() if _width(cells) else ():
            cells += [None] * (column + 1 - len(cells))
            cells[column] = value
        held |= {column: (last, cell) for column, cell in enumerate(cells) if (last := last_rows.get((number, column)))}
        yield number, cells
