"""Writing rows as JSON Lines, CSV, TSV or xlsx. Text is never written as a formula."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rexgot.errors import InputError, RexgotError
from rexgot.outputs import holding, unwritable, write_atomically

WriteRow = Callable[[Mapping[str, Any]], object]

SHEETS = (".csv", ".tsv", ".xlsx")
_XLSX_CELL_CHARACTERS = 32_767
_CUT = " [cut]"


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and re.match(r"[\t\r]|\s*[=+\-@]", value) and not re.fullmatch(r"-[\d.,]+", value):
        return "'" + value
    return value


def json_line(row: Mapping[str, Any]) -> str:
    return json.dumps(_without_nan(row), default=str, separators=(",", ":"))


def _without_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_nan(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".jsonl", *SHEETS):
        raise InputError(f"{path}: unknown format; end the name with .jsonl, {', '.join(SHEETS)}")


@contextmanager
def writing(path: Path, columns: Sequence[str]) -> Iterator[WriteRow]:
    """Rows go to `NAME.partial.SUFFIX`, which stays if the work stops, and otherwise replaces `path`."""
    partial, suffix = path.with_suffix(f".partial{path.suffix}"), path.suffix.lower()
    writer = _workbook if suffix == ".xlsx" else _delimited if suffix in SHEETS else _json_lines
    lock = path.with_name(f".{path.name}.lock")
    with holding(lock, path):
        try:
            with writer(partial, columns) as write:
                yield write
            partial.replace(path)
        except OSError as error:
            raise unwritable(path, error) from None
        finally:
            with suppress(OSError):
                lock.unlink()


@contextmanager
def _json_lines(path: Path, columns: Sequence[str]) -> Iterator[WriteRow]:
    with path.open("w", buffering=1) as file:
        yield lambda row: file.write(json_line(row) + "\n")


@contextmanager
def _delimited(path: Path, columns: Sequence[str]) -> Iterator[WriteRow]:
    # Without the byte-order mark, Excel reads UTF-8 as Windows-1252.
    with path.open("w", encoding="utf-8-sig", newline="", buffering=1) as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(inert(_cell(name)) for name in columns)
        yield lambda row: writer.writerow(inert(_cell(row.get(name))) for name in columns)


@contextmanager
def _workbook(path: Path, columns: Sequence[str]) -> Iterator[WriteRow]:
    """A workbook can only be saved whole, so until then the rows also go to a CSV file beside it."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("predictions")

    def cell(value: Any) -> Any:
        if not isinstance(value := _cell(value), str):
            return value
        if len(value) > _XLSX_CELL_CHARACTERS:
            value = value[: _XLSX_CELL_CHARACTERS - len(_CUT)] + _CUT
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value))
        text.data_type = "s"
        return text

    def save() -> None:
        workbook.save(saved := io.BytesIO())
        write_atomically(path, saved.getvalue())

    spare = path.with_suffix(".csv")
    with _delimited(spare, columns) as write_spare:

        def write(row: Mapping[str, Any]) -> None:
            write_spare(row)
            sheet.append([cell(row.get(name)) for name in columns])

        sheet.append([cell(name) for name in columns])
        try:
            yield write
        except (RexgotError, KeyboardInterrupt):
            save()
            raise
    save()
    spare.unlink()


def _cell(value: Any) -> Any:
    value = _without_nan(value)
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes) or getattr(value, "tzinfo", None):
        value = str(value)
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
