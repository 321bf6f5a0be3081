"""Checking data, and reading it as questions."""

import random
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from rexgot.data.changes import WatchedInput, changed
from rexgot.data.columns import mistyped
from rexgot.data.items import Item, flattened, refuse_overlooked_target
from rexgot.data.labels import CheckedRows
from rexgot.data.layout import Layout
from rexgot.data.limits import Row
from rexgot.data.logs import ROWS_INSPECTED
from rexgot.data.numbering import Numbering
from rexgot.data.review_sheets import as_reviewed
from rexgot.data.rows import Draft
from rexgot.data.sources import Source, is_name, open_source
from rexgot.data.survey_headers import extra_headers
from rexgot.data.tags import with_tags
from rexgot.data.turn_rows import by_dialogue
from rexgot.errors import InputError, RexgotWarning
from rexgot.question import Question
from rexgot.storage import validated

_PROBLEMS_KEPT = 20


class Data:
    """Checks every row when it is made, and reads them again when iterated, so it holds none in memory.

    Without `with_answers`, gold answers are not read, and count as extra fields. With `keep_blank`, a row without
    a dialogue is an item too, so that it keeps its place in an output.

    Attributes:
        has_tags: Whether the options are tags: they are given for all the rows, or have a tick column each.
        extra_headers: How many of the first rows were a survey's further headers.
    """

    def __init__(
        self,
        source: Source,
        layout: Layout,
        *,
        limit: int | None = None,
        sample: int | None = None,
        seed: int = 0,
        labelled: bool = False,
        with_answers: bool = True,
        skip_invalid: bool = False,
        keep_blank: bool = False,
    ) -> None:
        stored = isinstance(source, str | Path)
        self._multi_only = isinstance(source, str) and is_name(source) and source.startswith("cicero-multi")
        self._labelled = labelled
        self._with_answers = with_answers or self._multi_only
        self._keep_blank = keep_blank
        self.skipped = 0
        self.most_options = 0
        self.has_tags = False
        self.problems: list[str] = []
        self.column_names: dict[str, None] = {}
        self._valid = 0

        layout = with_tags(layout)
        self._name = str(source) if stored else "the data"
        self.input = WatchedInput(source)
        rows = open_source(source, layout)
        self.extra_headers = extra_headers(list(islice(rows(), ROWS_INSPECTED)))

        def responses() -> Iterator[Row]:
            return flattened(islice(self.input.guarded(rows()), self.extra_headers, None), layout)

        dialogues, self._layout = by_dialogue(responses, layout)
        self._rows = as_reviewed(dialogues, self._layout, self._with_answers)
        self._settle_numbering(stored, lenient=skip_invalid or bool(limit))
        self._check(limit, skip_invalid)
        if not self.most_options:
            raise InputError(self._why_empty(self._name))
        self._chosen = None if sample is None else _sampled(self._valid, sample, seed)

    def __len__(self) -> int:
        return self._valid if self._chosen is None else len(self._chosen)

    def __iter__(self) -> Iterator[Item]:
        valid = (item for item in self._items() if isinstance(item, Item))
        for index in range(self._valid):
            item = next(valid, None)
            if item is None:
                raise changed(self._name)
            if self._chosen is None or index in self._chosen:
                yield item

    def questions(self) -> list[Question]:
        return [item.question for item in self if item.question]

    def warn_of_skipped(self) -> None:
        if self.skipped:
            message = f"skipped {self.skipped} invalid rows; the first: {self.problems[0]}"
            warnings.warn(message, RexgotWarning, stacklevel=1)

    def _settle_numbering(self, stored: bool, lenient: bool) -> None:
        """All the rows decide, so that a limit cannot change how one of them is read."""
        numbering = Numbering(self._layout, stored)
        for place, row in self._rows():
            if isinstance(row, Question):
                continue
            try:
                numbering.see(Draft(place, row, self._layout, self._with_answers))
            except InputError:
                # A bad row that is sure to stop the check stops this pass too, so the refusal is quick.
                if not lenient:
                    raise
        self._layout = numbering.settled()

    def _check(self, limit: int | None, skip_invalid: bool) -> None:
        for item in self._items():
            if isinstance(item, InputError):
                if not skip_invalid:
                    raise item
                self.skipped += 1
                if len(self.problems) < _PROBLEMS_KEPT:
                    self.problems.append(str(item))
                continue
            if self._valid == 0:
                refuse_overlooked_target(item, self._layout)
            self._valid += 1
            if item.question:
                self.most_options = max(self.most_options, len(item.question.options))
            self.has_tags |= item.has_tags
            self.column_names |= dict.fromkeys(item.row)
            if self._valid == limit:
                return

    def _why_empty(self, name: str) -> str:
        if self.problems:
            return self.problems[0]
        first = next(self._items(), None)
        if isinstance(first, Item) and first.error:
            return first.error
        if self._labelled:
            return f"{name}: has no questions, or none that is ticked as checked"
        return f"{name}: has no questions"

    def _items(self) -> Iterator[Item | InputError]:
        checked = CheckedRows()
        for place, row in self._rows():
            try:
                item = self._item(place, row)
            except InputError as error:
                yield error
                continue
            if item and not self._is_repeated_label(place, item, checked):
                yield item

    def _is_repeated_label(self, place: str, item: Item, checked: CheckedRows) -> bool:
        if not item.checked or not item.question or item.question.answer is None:
            return False
        return checked.is_repeat(place, item.question, item.has_tags) and self._labelled

    def _item(self, place: str, row: Any) -> Item | None:
        """None for a row that is left out: one that nobody checked, or that `cicero-multi` does not have."""
        if isinstance(row, Question):
            item = Item.of_question(row)
        else:
            draft = Draft(place, row, self._layout, self._with_answers)
            if self._labelled and draft.checked is False:
                return None
            item = Item.of_draft(draft, self._keep_blank)
        if item.question is None:
            return item
        if self._labelled and item.question.answer is None:
            raise _no_answer(place, item)
        if self._multi_only and len(item.question.gold) < 2:
            return None
        return item


def _no_answer(place: str, item: Item) -> InputError:
    if "answer" in item.columns:
        fix = "fill it in, mark the labelled rows in a column called checked or, if all are, pass --blank-as-none"
        return InputError(f"{place}: answer is missing; {fix}")
    name = mistyped("answer", item.extra) or "NAME"
    return InputError(f"{place}: answer is missing; give it, pass --column answer={name}, or use `rexgot predict`")


def _sampled(count: int, size: int, seed: int) -> set[int]:
    """`size` random indexes. A larger sample includes a smaller one."""
    order = list(range(count))
    random.Random(seed).shuffle(order)
    return set(order[:size])


def without_row_numbers(questions: list[Question]) -> list[Question]:
    """Drops ids that only number a file's rows: they name no dialogue, so they must not match those of another file."""
    ids = {question.id for question in questions}
    for first in (0, 1):
        if ids == {str(first + index) for index in range(len(questions))}:
            return [question.model_copy(update={"id": None}) for question in questions]
    return questions


def load_data(
    source: Source,
    *,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    labelled: bool = False,
    skip_invalid: bool = False,
    **layout: Any,
) -> list[Question]:
    """Read and check questions.

    Args:
        source: A path or a name as in docs/data.md, a `datasets.Dataset`, a data frame or another iterable of rows.
        limit: Keep the first so many.
        sample: Then keep so many at random, in their order. A larger sample includes a smaller one.
        seed: Seeds the sample.
        labelled: Refuse a question that has no gold answer.
        skip_invalid: Leave bad rows out, with a warning that counts them.
        layout: The fields of `Layout`, such as `columns={"dialogue": "body"}` or `tags="tags.xlsx"`.
    """
    checked = validated("load_data", Layout, layout)
    data = Data(source, checked, limit=limit, sample=sample, seed=seed, labelled=labelled, skip_invalid=skip_invalid)
    data.warn_of_skipped()
    return data.questions()
