"""Writing rows as JSON Lines, CSV, TSV or xlsx. Text is never written as a formula."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from rexgot.errors import InputError, RexgotError
from rexgot.export.workbook import Column, SideSheet, Styled, Workbook
from rexgot.outputs import Partial, holding_file, unwritable

WriteRow = Callable[[Mapping[str, Any]], object]

SHEETS = (".csv", ".tsv", ".xlsx")


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and re.match(r"[\t\r]|\s*[=+\-@]", value) and not re.fullmatch(r"-[\d.,]+", value):
        return "'" + value
    return value


def json_line(row: Mapping[str, Any]) -> str:
    return json.dumps(_as_json(row), default=str, separators=(",", ":"))


def _as_json(value: Any) -> Any:
    if isinstance(value, Styled):
        return _as_json(value.value)
    if isinstance(value, Mapping):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_json(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".jsonl", *SHEETS):
        raise InputError(f"{path}: unknown format; end the name with .jsonl, {', '.join(SHEETS)}")


@contextmanager
def writing(
    path: Path,
    columns: Sequence[Column],
    overwrite: bool = False,
    frozen: int = 0,
    side_sheet: Callable[[], SideSheet] | None = None,
) -> Iterator[WriteRow]:
    """Rows go to a `Partial` file, which becomes `path` at the end, or stays if the work stops.

    A workbook can only be saved whole, so until then its rows are in a partial CSV file.
    """
    book = Workbook(columns, frozen, side_sheet) if path.suffix.lower() == ".xlsx" else None
    rows = 0

    def write(row: Mapping[str, Any]) -> None:
        nonlocal rows
        append(row)
        if book:
            book.add({name: value if isinstance(value, Styled) else _flat(value) for name, value in row.items()})
        rows += 1

    with holding_file(path):
        partial = None
        try:
            partial = Partial(path, ".csv" if book else None)
            with ExitStack() as stack:
                append = _appender(partial.path, columns, stack)
                yield write
            partial = _saved(book, partial, path)
        except BaseException as error:
            if partial:
                with suppress(OSError):
                    partial = _saved(book, partial, path)
                    if not rows:
                        partial.path.unlink()
            known = unwritable(path, error) if isinstance(error, OSError) else error
            if partial and rows and isinstance(known, RexgotError):
                known.args = (f"{known}. The rows so far are in {partial.path}",)
            raise known from None
        partial.finish(overwrite)


def _saved(book: Workbook | None, rows: Partial, path: Path) -> Partial:
    """The partial file in its final format: a workbook replaces the CSV file of its rows."""
    if book is None or book.closed:
        return rows
    saved = Partial(path)
    try:
        book.save(saved.path)
    except BaseException:
        saved.path.unlink()
        raise
    rows.path.unlink()
    return saved


def _appender(path: Path, columns: Sequence[Column], stack: ExitStack) -> WriteRow:
    if path.suffix.lower() not in SHEETS:
        lines = stack.enter_context(path.open("w", buffering=1))
        return lambda row: lines.write(json_line(row) + "\n")
    # Without the byte-order mark, Excel reads UTF-8 as Windows-1252.
    file = stack.enter_context(path.open("w", encoding="utf-8-sig", errors="replace", newline="", buffering=1))
    writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
    writer.writerow(inert(column.heading) for column in columns)
    return lambda row: writer.writerow(inert(_flat(row.get(column.name))) for column in columns)


def _flat(value: Any) -> Any:
    value = _as_json(value.shown if isinstance(value, Styled) else value)
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value
