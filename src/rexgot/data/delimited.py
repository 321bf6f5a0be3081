"""Rows from CSV and TSV."""

import csv
import re
from collections.abc import Iterator
from itertools import islice

from rexgot.data import limits
from rexgot.data.cells import plain_name
from rexgot.data.layout import Layout
from rexgot.data.sheet_rows import Line, find_header, rows_below, width
from rexgot.data.text_files import TextFile
from rexgot.errors import InputError

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_LIKE_ROWS = re.compile(r".*+(\n[^\t\n]*+\t.*+|\n(?=\n))++")
_GUARD = re.compile(r"^'(?=\s*[=+\-@])")


def delimited_header(file: TextFile, layout: Layout) -> tuple[str, Line | None]:
    """The delimiter and the header. The delimiter is the one that parts the header, whatever the cells below hold."""
    headers = {}
    for delimiter in layout.delimiter or _DELIMITERS:
        if header := find_header(_records(file, delimiter, strict=False), layout):
            headers[delimiter] = header
    best = max(headers, key=lambda delimiter: _rank(headers[delimiter]), default=",")
    return best, headers.get(best)


def _rank(header: Line) -> tuple[bool, int, int]:
    """A header of several cells is best, then an early one, then a wide one."""
    return len(header.cells) > 1, -header.number, len(header.cells)


def delimited_rows(file: TextFile, layout: Layout) -> Iterator[limits.Row]:
    delimiter, header = delimited_header(file, layout)
    if not header:
        raise layout.no_header(file.name)
    if len(header.cells) == 1:
        lines = _records(file, _NO_DELIMITER, strict=True)
    elif delimiter == "\t" and _has_a_row_a_line(file, header):
        lines = _tabbed(file)
    else:
        lines = _records(file, delimiter, strict=True)
    is_review_sheet = "checked" in map(plain_name, header.cells)
    if is_review_sheet:
        header = _unguarded(header)
        lines = map(_unguarded, lines)
    return rows_below(header, lines, layout, f"{file.name}, line", may_overflow=False)


def _unguarded(line: Line) -> Line:
    """Without the apostrophes that only keep a spreadsheet from running the text."""
    return Line(line.number, [_GUARD.sub("", cell) for cell in line.cells])


def _has_a_row_a_line(file: TextFile, header: Line) -> bool:
    """Whether every line of a TSV file has as many cells as its header."""
    expected = len(header.cells)
    below = islice(_tabbed(file), header.number, None)
    counts = {len(line.cells) for line in below if width(line.cells)}
    if counts <= {expected}:
        return True
    if max(counts) <= expected:
        _refuse_swallowed_rows(file, expected)
    return False


def _refuse_swallowed_rows(file: TextFile, cell_count: int) -> None:
    """A quote that is only text would make one cell of all the rows up to the next quote."""
    for number, cells in _records(file, "\t", strict=False):
        if any(cell.count("\t") >= cell_count - 1 and _LIKE_ROWS.fullmatch(cell) for cell in cells):
            fix = "give each line as many tabs as the header, or save the file as CSV"
            raise InputError(f"{file.name}, line {number}: a quote here may be text or may join the next lines; {fix}")


def _tabbed(file: TextFile) -> Iterator[Line]:
    """Most programs write TSV a row a line, with no quoting, so quotes count only if they enclose a cell."""
    for number, line in enumerate(file.lines(limits.ROW_CHARACTERS), start=1):
        yield Line(number, [_unquoted(cell) for cell in line.rstrip("\n").split("\t")])


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _records(file: TextFile, delimiter: str, strict: bool) -> Iterator[Line]:
    """The CSV records, each numbered by the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    start = 1
    size = 0

    def bounded_lines() -> Iterator[str]:
        nonlocal size
        for line in file.lines(limits.ROW_CHARACTERS):
            size += len(line)
            if size > limits.ROW_CHARACTERS:
                raise limits.row_too_long(f"{file.name}, line {start}")
            yield line

    reader = csv.reader(bounded_lines(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield Line(start, cells)
            start = reader.line_num + 1
            size = 0
    except csv.Error:
        fix = "quote the whole cell, and double the quotes inside it"
        raise InputError(f"{file.name}, line {start}: broken quotes; {fix}") from None
