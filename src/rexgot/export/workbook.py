"""Writing an xlsx sheet that Excel opens and a person can work in. Text is never written as a formula."""

import errno
import os
import re
import textwrap
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.formatting.rule import DataBarRule
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.datavalidation import DataValidation

from rexgot.data.long_cells import CELL_UNITS, CUT, units
from rexgot.errors import InputError

_MOST_ROWS = 1_048_576
_MOST_COLUMNS = 16_384
_MOST_DIGITS = 15
_HOUR = timedelta(hours=1)
# In points. Not every spreadsheet program fits a row to its text.
_LINE = 15
_LETTER = 7
_TALLEST_HEADING = 220
_TALLEST_ROW = 409
# Only a reviewer has to read every word. Elsewhere one long dialogue should not fill the screen.
_TALLEST_ROW_TO_SKIM = 8 * _LINE
_SHEET_END = b"</worksheet>"
_BAR_COLOUR = "9DBDEB"
# What XML cannot hold, and an underscore that Excel would take for the start of an escape.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_STYLES = ("number_format", "font", "fill", "border", "alignment")
_BOLD = Font(name="Calibri", size=11, bold=True)
_WRAPPED = Alignment(wrap_text=True, vertical="top")
_TOP = Alignment(vertical="top")
_CENTRED = Alignment(horizontal="center", vertical="top")
_UPRIGHT = Alignment(horizontal="center", vertical="top", text_rotation=90)


class Column(NamedTuple):
    """`name` is the key of a row's value, and the heading unless there is a `title`.

    A `tick` column holds an x or nothing, and shows its `hint` when one of its cells is selected.
    One with a `number_format` is centred under its heading.
    A `bar` column of a side sheet holds shares, and draws each as a bar too.
    """

    name: str
    title: str | None = None
    width: float | None = None
    wrap: bool = False
    hidden: bool = False
    tick: bool = False
    hint: str = ""
    number_format: str | None = None
    bar: bool = False

    @property
    def heading(self) -> str:
        return self.name if self.title is None else self.title


class SideSheet(NamedTuple):
    """A small sheet after the main one. Each of its `tables` is a header and rows, in the same `columns`."""

    title: str
    columns: Sequence[Column]
    tables: Sequence[tuple[Sequence[str], Sequence[Sequence[Any]]]]


class Styled(NamedTuple):
    """A value that is to look like `cell`, which is from the user's own workbook, and may be that cell's own."""

    value: Any
    cell: Any
    is_own: bool = True

    @property
    def shown(self) -> Any:
        """For a CSV file: a date has no time, a code keeps its leading zeros, and a share is in percent."""
        value = self.value
        form = self.cell.number_format.lower()
        if isinstance(value, datetime) and value.time() == time() and "h" not in form:
            return value.date()
        if isinstance(value, timedelta) and value.days >= 0:
            minutes_and_seconds = str(value % _HOUR).removeprefix("0:")
            return f"{value // _HOUR}:{minutes_and_seconds}"
        if type(value) in (int, float) and form.endswith("0%"):
            return f"{value * 100:.15g}%"
        if type(value) is int and set(form) == {"0"} and value >= 0:
            return str(value).zfill(len(form))
        return unescape(value) if isinstance(value, str) and self.is_own else value


def check_size(path: Path, rows: int, columns: int) -> None:
    for count, most, unit in ((rows, _MOST_ROWS - 1, "rows"), (columns, _MOST_COLUMNS, "columns")):
        if count > most and path.suffix.lower() == ".xlsx":
            raise InputError(f"{path}: a workbook holds {most:,} {unit}, not {count:,}; end the name with .csv")


class Workbook:
    """A sheet with a frozen header and a filter. `frozen` columns stay in view too.

    `side_sheet` is called once the rows are in.
    """

    def __init__(
        self, columns: Sequence[Column], frozen: int = 0, side_sheet: Callable[[], SideSheet] | None = None
    ) -> None:
        self._columns = columns
        self._side_sheet = side_sheet
        self._rows = 1
        self.closed = False
        self._book = openpyxl.Workbook(write_only=True)
        self._sheet = self._book.create_sheet("predictions")
        self._sheet.freeze_panes = f"{get_column_letter(frozen + 1)}2"
        self._has_ticks = any(column.tick for column in columns)
        _size_columns(self._sheet, columns)
        if self._has_ticks:
            longest = max(len(column.heading) for column in columns if column.tick)
            self._sheet.row_dimensions[1].height = min(_LETTER * longest + 2 * _LINE, _TALLEST_HEADING)
        self._sheet.append([self._heading(column) for column in columns])

    def add(self, row: Mapping[str, Any]) -> None:
        self._rows += 1
        lines = max(_lines(row.get(column.name), column) for column in self._columns)
        tallest = _TALLEST_ROW if self._has_ticks else _TALLEST_ROW_TO_SKIM
        self._sheet.row_dimensions[self._rows].height = min(_LINE * lines, tallest)
        with self._on_disk():
            self._sheet.append([self._cell(row.get(column.name), column) for column in self._columns])
        # The row is written, and its height would otherwise stay in memory.
        del self._sheet.row_dimensions[self._rows]

    def save(self, path: Path) -> None:
        """Write the file. It can be tried only once."""
        self.closed = True
        self._sheet.auto_filter.ref = f"A1:{get_column_letter(len(self._columns))}{self._rows}"
        for number, column in enumerate(self._columns, start=1):
            if column.tick:
                letter = get_column_letter(number)
                self._sheet.data_validations.append(_tick_rule(column, f"{letter}2:{letter}{max(self._rows, 2)}"))
        with self._on_disk():
            if self._side_sheet:
                self._add_side_sheet(self._side_sheet())
            self._book.save(path)
        _check_whole(path)

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        """Rows wait in a temporary file. If that cannot be written, the workbook is lost, and says so as `OSError`."""
        try:
            yield
        except Exception as error:
            self.closed = True
            if isinstance(error, OSError) or not str(error).startswith("IO_"):
                raise
            # lxml gives only the name of the system's error, as in IO_ENOSPC.
            number = getattr(errno, str(error).removeprefix("IO_"), errno.EIO)
            raise OSError(number, os.strerror(number)) from None

    def _add_side_sheet(self, side: SideSheet) -> None:
        sheet = self._book.create_sheet(side.title)
        _size_columns(sheet, side.columns)
        for header, rows in side.tables:
            titled = (column._replace(title=title) for title, column in zip(header, side.columns, strict=False))
            sheet.append([self._heading(column) for column in titled])
            for row in rows:
                sheet.append([self._cell(value, column) for value, column in zip(row, side.columns, strict=False)])
            sheet.append([])
        last_row = sum(len(rows) + 2 for _, rows in side.tables)
        for number, column in enumerate(side.columns, start=1):
            if column.bar:
                letter = get_column_letter(number)
                bar = DataBarRule(start_type="num", start_value=0, end_type="num", end_value=1, color=_BAR_COLOUR)
                bar.dataBar.minLength = 0
                sheet.conditional_formatting.add(f"{letter}1:{letter}{last_row}", bar)

    def _heading(self, column: Column) -> Any:
        cell = self._plain(column.heading or None)
        cell.font = _BOLD
        if column.tick:
            cell.alignment = _UPRIGHT
        elif column.number_format:
            cell.alignment = _CENTRED
        return cell

    def _cell(self, value: Any, column: Column) -> Any:
        cell = self._styled(value) if isinstance(value, Styled) else self._plain(value)
        if self._has_ticks or not isinstance(value, Styled):
            cell.alignment = _alignment(column)
        else:
            cell.alignment = _own_alignment(value.cell, column)
        if column.number_format:
            cell.number_format = column.number_format
        return cell

    def _styled(self, styled: Styled) -> Any:
        source = styled.cell
        if styled.is_own:
            cell = WriteOnlyCell(self._sheet, styled.value)
            if cell.data_type == "f":
                # Text that begins with "=" must not become a formula.
                cell.data_type = "s"
            if source.hyperlink:
                cell.hyperlink = copy(source.hyperlink)
            cell.comment = copy(source.comment)
        else:
            cell = self._plain(styled.value)
        if source.has_style:
            for style in _STYLES:
                setattr(cell, style, copy(getattr(source, style)))
        # Colours may be given by their place in the theme.
        self._book.loaded_theme = source.parent.parent.loaded_theme
        return cell

    def _plain(self, value: Any) -> Any:
        if _is_native(value):
            return WriteOnlyCell(self._sheet, value)
        cell = WriteOnlyCell(self._sheet, _fitted(str(value)))
        cell.data_type = "s"
        return cell


def _check_whole(path: Path) -> None:
    """lxml says nothing if the disk cannot take the last of a sheet, which is then saved cut short."""
    with zipfile.ZipFile(path) as book:
        for part in book.infolist():
            if part.filename.startswith("xl/worksheets/sheet"):
                with book.open(part) as sheet:
                    sheet.seek(-len(_SHEET_END), os.SEEK_END)
                    if sheet.read() != _SHEET_END:
                        raise OSError(errno.ENOSPC, "the temporary folder is full")


def _size_columns(sheet: Any, columns: Sequence[Column]) -> None:
    for number, column in enumerate(columns, start=1):
        size = sheet.column_dimensions[get_column_letter(number)]
        size.width = _width(column)
        size.hidden = column.hidden


def _width(column: Column) -> float:
    if column.width:
        return column.width
    if column.tick:
        return 5
    return min(max(len(column.heading) + 4, 12), 32)


def _alignment(column: Column) -> Alignment:
    if column.tick or column.number_format:
        return _CENTRED
    return _WRAPPED if column.wrap else _TOP


def _own_alignment(source: Any, column: Column) -> Alignment:
    """That of the user's cell, but wrapped if the column is, and beside the first line of a tall row."""
    alignment = copy(source.alignment)
    alignment.vertical = alignment.vertical or "top"
    alignment.wrap_text = alignment.wrap_text or column.wrap
    return alignment


def _lines(value: Any, column: Column) -> int:
    """How many lines the value takes in its column."""
    if isinstance(value, Styled):
        value = value.value
    if not (column.wrap and column.width and value):
        return 1
    # More text than this would not make the row any taller.
    text = str(value)[: _TALLEST_ROW * 10]
    wrapped = [textwrap.wrap(line, max(1, int(column.width))) for line in text.splitlines()]
    return max(1, sum(len(lines) or 1 for lines in wrapped))


def _is_native(value: Any) -> bool:
    """Whether Excel can hold the value as what it is, with nothing lost."""
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= _MOST_DIGITS and Decimal(value).is_finite()
    if isinstance(value, date | time):
        return not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900
    return value is None or isinstance(value, float | timedelta)


def _fitted(text: str, room: int = CELL_UNITS) -> str:
    """The text, escaped for Excel and cut to `room` units."""
    text = text.encode(errors="replace").decode()
    text = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if units(text) <= room:
        return text
    return text.encode("utf-16-le")[: 2 * (room - len(CUT))].decode("utf-16-le", errors="ignore") + CUT


def _tick_rule(column: Column, cells: str) -> DataValidation:
    return DataValidation(
        type="list",
        formula1='"x"',
        sqref=cells,
        allow_blank=True,
        showErrorMessage=True,
        error="Type x, or leave the cell empty.",
        showInputMessage=bool(column.hint),
        promptTitle=_fitted(column.heading, 32),
        prompt=_fitted(column.hint, 255),
    )
