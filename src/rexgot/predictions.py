"""Answering a table of rows, as a stream or as a data frame."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized, ValuesView
from contextvars import copy_context
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import Any

import dspy

from rexgot.data.items import Item
from rexgot.data.layout import Layout
from rexgot.data.loading import Data
from rexgot.data.streaming import stream_items
from rexgot.errors import InputError, RexgotWarning
from rexgot.export.columns import Export, Offered, Prediction, PredictionColumns
from rexgot.export.own_columns import apart
from rexgot.inference.preflight import run_warnings, with_stated_select
from rexgot.inference.records import Record, answer_all
from rexgot.programs.catalog import open_program
from rexgot.programs.own import as_program
from rexgot.programs.program import Program
from rexgot.storage import validated


class Predictions:
    """A `Prediction` for each row, in the rows' order. Nothing is asked until it is iterated, and nothing is kept.

    Attributes:
        warnings: Those about the whole run, which each prediction also carries.
    """

    def __init__(
        self,
        program: Program,
        items: Iterable[Item],
        export: Export,
        answer: Callable[..., Iterator[Record]] = answer_all,
        frame: Any = None,
    ) -> None:
        self._program = program
        self._items = items
        self._export = replace(export, checked=frozenset(program.origin.checked if program.origin else ()))
        self._answer = answer
        self._frame = frame
        self._context = copy_context() if dspy.settings.lm else None
        self._started = False
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Prediction]:
        if self._started and isinstance(self._items, Iterator):
            raise InputError("these rows came from an iterator, and were read already; pass a list to read them twice")
        self._started = True
        # It may be iterated outside the `dspy.context` that it was made in.
        context = self._context or copy_context()
        predictions = self._predictions()
        while prediction := context.run(next, predictions, None):
            yield prediction

    def _predictions(self) -> Iterator[Prediction]:
        known = () if isinstance(self._items, Iterator) else self._items
        self.warnings = run_warnings(self._program, (item.question for item in known if item.question))
        for message in self.warnings:
            warnings.warn(message, RexgotWarning, stacklevel=1)
        ahead, items = tee(enumerate(self._items))
        asked = ((index, item.question) for index, item in ahead if item.question)
        records = self._answer(self._program, asked, explain=self._export.explain)
        for index, item in items:
            record = next(records) if item.question else Record(index=index, error=item.error)
            yield self._export.prediction(item, record, self.warnings)

    def to_pandas(self) -> Any:
        """The caller's index and columns, then those of `predict`'s sheet, with `tags` as a list.

        A log with a row per turn gives a row per dialogue, under a new index.
        """
        import pandas

        found = list(self)
        ours = PredictionColumns(Offered(each.question for each in found if each.question), self._export)
        if self._frame is not None and len(self._frame) == len(found):
            own = pandas.DataFrame(self._frame)
        else:
            own = pandas.DataFrame([each.row or (dict(each.question) if each.question else {}) for each in found])
        own = own.rename(columns=lambda name: apart(name, ours.names.__contains__, own.columns))
        added = pandas.DataFrame([ours.cells(each) | {"tags": each.tags} for each in found], columns=ours.names)
        return pandas.concat([own.reset_index(drop=True), added], axis=1).set_axis(own.index)


def predict(
    program: dspy.Module | str | Path,
    data: Any,
    *,
    question: str | None = None,
    tags: Any = None,
    explain: bool = False,
    review_below: float = Export.review_below,
    **layout: Any,
) -> Predictions:
    """Answer every row of `data` on the current model. A row that fails has an `error`, and stops nothing.

        with dspy.context(lm=rexgot.load_lm("flan-t5-base")):
            tagged = rexgot.predict("rexgot", frame, question="Why did they write?", tags="tags.xlsx").to_pandas()

    Args:
        program: A program, or what `load_program` takes. A compiled one remembers its question and tags.
        data: A data frame, a Hugging Face data set, a path, or any iterable of rows or of texts. An iterator is read
            as it is answered, so its first rows must settle `rows` and `turn_base` where those are in doubt.
        tags: A tag sheet's path, a data frame of its rows, a list of names, or a dict of name to description.
        review_below: A prediction below this confidence is marked for review.
        layout: How the rows are read, as for `load_data`, such as `columns={"dialogue": "Body"}`.
    """
    opened = open_program(program) if isinstance(program, str | Path) else as_program(program)
    given = {"question": question, "task": opened.task, **layout}
    if tags is not None:
        given["tags"] = tags
    items = _items(data, validated("predict", Layout, given))
    if isinstance(data, str):
        opened = with_stated_select(opened, data)
    frame = None
    if hasattr(data, "iloc") and isinstance(items, Data):
        # The caller may sort or change theirs before the answers are joined to it.
        frame = data.iloc[items.extra_headers :].copy()
    return Predictions(opened, items, Export(explain=explain, review_below=review_below), frame=frame)


def _items(data: Any, layout: Layout) -> Iterable[Item]:
    is_path = isinstance(data, str | Path)
    if not is_path and (isinstance(data, Iterator) or not isinstance(data, Sized)):
        return stream_items(map(_as_row, data), layout)
    if hasattr(data, "to_frame") and hasattr(data, "iloc"):
        data = data.astype(object).where(data.notna(), None)
    if getattr(data, "ndim", None) == 1 or (not is_path and isinstance(data, Sequence | ValuesView)):
        data = [_as_row(row) for row in data]
    return Data(data, layout, with_answers=False, keep_blank=True)


def _as_row(row: Any) -> Any:
    """A text, a list of turns or a missing value is a row's dialogue."""
    return {"dialogue": row} if row is None or isinstance(row, str | list | float) else row
