"""Where the predictions of one run go: lines or a sheet, and a review sheet."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rexgot.data.loading import Data
from rexgot.data.writing import SHEETS, writing
from rexgot.errors import QuestionError
from rexgot.export.columns import Export, Offered, Prediction, PredictionColumns
from rexgot.export.own_columns import OwnColumns, own_columns
from rexgot.export.review import ReviewSheet
from rexgot.export.summary_sheet import summary_sheet
from rexgot.export.tag_counts import TagCounts
from rexgot.export.workbook import Column, check_size

_DIALOGUE_WIDTH = 60
_TEXT_WIDTHS = {"tags": 30, "predicted_text": 36, "error": 30, "warnings": 40, "reasons": 60, "reasons_against": 60}

_Write = Callable[[Prediction, Mapping[str, Any]], object]
"""Takes a prediction, and its row as `OwnColumns.cells` gives it."""


@dataclass
class _Tally:
    """How many questions were asked, and how many of them failed."""

    asked: int = 0
    failed: int = 0
    first_error: str | None = None

    def add(self, prediction: Prediction) -> None:
        if not prediction.question:
            return
        self.asked += 1
        if prediction.error:
            self.failed += 1
            self.first_error = self.first_error or prediction.error

    def failure(self) -> str | None:
        """Why the run as a whole counts as failed, if it does."""
        if not self.asked:
            return "no row has a dialogue"
        if 2 * self.failed > self.asked:
            return f"{self.failed} of {self.asked} questions failed ({self.first_error})"
        return None


class Destinations:
    """Writes the predictions for `data`, which was read from `source`, and from its `sheet` if that is a workbook.

    Attributes:
        counts: Those of the predictions so far.
    """

    def __init__(self, data: Data, source: str, sheet: str | None, export: Export, overwrite: bool) -> None:
        self._data = data
        self._source = source
        self._sheet = sheet
        self._export = export
        self._overwrite = overwrite
        self._review: ReviewSheet | None = None
        self.counts = TagCounts()

    def add_review(self, path: Path, size: int, labelled: Collection[str]) -> None:
        check_size(path, min(size, len(self._data)), len(self._data.column_names))
        self._review = ReviewSheet(path, size, self._own, self._offered, labelled)

    @contextmanager
    def writing(self, out: Path | None) -> Iterator[Callable[[Prediction], None]]:
        """Yields a function that writes a prediction to `out`, or else to standard output.

        A run in which most questions fail, or whose input changes, replaces no file.
        """
        is_sheet = out is not None and out.suffix.lower() in SHEETS
        tally = _Tally()

        def write(prediction: Prediction) -> None:
            cells = self._own.cells(prediction.row) if is_sheet or self._review else {}
            export(prediction, cells)
            if self._review:
                self._review.add(prediction, cells)
            tally.add(prediction)
            self.counts.add(prediction)

        destination = self._to_sheet(out) if out and is_sheet else self._to_lines(out)
        with destination as export:
            yield write
            self._data.input.check()
            self._keep_old_files_on_failure(out, tally)

    def _keep_old_files_on_failure(self, out: Path | None, tally: _Tally) -> None:
        paths = [out, self._review.path if self._review else None]
        old = [str(path) for path in paths if path and path.exists()]
        failure = tally.failure()
        if old and failure:
            raise QuestionError(f"{' and '.join(old)}: not replaced, because {failure}")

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
        dialogue_columns = next(iter(self._data)).columns.get("dialogue", ())
        for key in theirs.keys() & set(dialogue_columns):
            theirs[key] = theirs[key]._replace(width=theirs[key].width or _DIALOGUE_WIDTH, wrap=True)
        columns = [*theirs.values(), *map(_our_column, ours.names)]
        check_size(out, len(self._data), len(columns))
        with writing(out, columns, self._overwrite, side_sheet=lambda: summary_sheet(self.counts)) as write:
            yield lambda prediction, cells: write(
                ours.cells(prediction) | {column.name: cells.get(key) for key, column in theirs.items()}
            )


def _our_column(name: str) -> Column:
    if name == "confidence" or name.startswith("probability_"):
        return Column(name, number_format="0.00")
    if name == "review":
        return Column(name, number_format="General")
    return Column(name, width=_TEXT_WIDTHS.get(name), wrap=name in _TEXT_WIDTHS)
