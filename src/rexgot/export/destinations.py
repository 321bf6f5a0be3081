"""Where the predictions of one run go: lines or a sheet, and a review sheet."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from rexgot.data.loading import Data
from rexgot.data.writing import SHEETS, writing
from rexgot.errors import QuestionError
from rexgot.export.columns import Export, Offered, Prediction, PredictionColumns
from rexgot.export.own_columns import OwnColumns, own_columns
from rexgot.export.review import ReviewSheet
from rexgot.export.workbook import Column, check_size

_DIALOGUE_WIDTH = 60
_WIDTHS = {"tags": 36, "predicted_text": 36, "reasons": 60}

_Write = Callable[[Prediction, Mapping[str, Any]], object]
"""Takes a prediction, and its row as `OwnColumns.cells` gives it."""


class Destinations:
    """`data` was read from `source`, and from its `sheet` if that is a workbook."""

    def __init__(self, data: Data, source: str, sheet: str | None, export: Export, overwrite: bool) -> None:
        self._data, self._source, self._sheet, self._export, self._overwrite = data, source, sheet, export, overwrite
        self._review: ReviewSheet | None = None

    def add_review(self, path: Path, size: int, labelled: Collection[str]) -> None:
        check_size(path, min(size, len(self._data)), len(self._data.column_names))
        self._review = ReviewSheet(path, size, self._own, self._offered, labelled)

    @contextmanager
    def writing(self, out: Path | None) -> Iterator[Callable[[Prediction], None]]:
        """To standard output, if there is no `out`. A run in which most questions fail replaces no file."""
        is_sheet = out is not None and out.suffix.lower() in SHEETS
        asked, errors, first_error = 0, 0, None

        def write(prediction: Prediction) -> None:
            nonlocal asked, errors, first_error
            cells = self._own.cells(prediction.row) if is_sheet or self._review else {}
            export(prediction, cells)
            if self._review:
                self._review.add(prediction, cells)
            if prediction.question:
                asked, errors, first_error = asked + 1, errors + bool(prediction.error), first_error or prediction.error

        with self._to_sheet(out) if out and is_sheet else self._to_lines(out) as export:
            yield write
            old = [str(path) for path in (out, self._review and self._review.path) if path and path.exists()]
            if old and (2 * errors > asked or not asked):
                failed = f"{errors} of {asked} questions failed ({first_error})" if asked else "no row has a dialogue"
                raise QuestionError(f"{' and '.join(old)}: not replaced, because {failed}")

    def write_review(self) -> str | None:
        return self._review.write(self._overwrite) if self._review else None

    @cached_property
    def _own(self) -> OwnColumns:
        return own_columns(self._source, self._sheet, self._data.column_names)

    @cached_property
    def _offered(self) -> Offered:
        return Offered(item.question for item in self._data if item.question)

    @contextmanager
    def _to_lines(self, out: Path | None) -> Iterator[_Write]:
        if out is None:
            results = sys.stdout
            yield lambda prediction, _: print(self._export.line(prediction), file=results, flush=True)
        else:
            with writing(out, (), self._overwrite) as write:
                yield lambda prediction, _: write(self._export.fields(prediction))

    @contextmanager
    def _to_sheet(self, out: Path) -> Iterator[_Write]:
        check_size(out, len(self._data), len(self._data.column_names))
        ours = PredictionColumns(self._offered, self._export)
        theirs = self._own.beside(ours.names.__contains__)
        for key in theirs.keys() & set(next(iter(self._data)).columns.get("dialogue", ())):
            theirs[key] = theirs[key]._replace(width=theirs[key].width or _DIALOGUE_WIDTH)
        columns = [*theirs.values(), *(Column(name, width=_WIDTHS.get(name)) for name in ours.names)]
        check_size(out, len(self._data), len(columns))
        with writing(out, columns, self._overwrite) as write:
            yield lambda prediction, cells: write(
                ours.cells(prediction) | {column.name: cells.get(key) for key, column in theirs.items()}
            )
