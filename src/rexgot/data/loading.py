"""Checking data, and reading it as questions."""

import random
import warnings
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rexgot.data.columns import Columns, mistyped, unused, with_nested
from rexgot.data.layout import Layout
from rexgot.data.limits import Row, check_row
from rexgot.data.numbering import settled
from rexgot.data.rows import Draft, reading
from rexgot.data.sources import Source, is_name, open_source
from rexgot.data.tags import with_tags
from rexgot.data.turn_rows import by_dialogue
from rexgot.errors import InputError, RexgotWarning
from rexgot.question import Question
from rexgot.storage import validated

_PROBLEMS_KEPT = 20


class Item(NamedTuple):
    """A question, its row, and the row's fields that are no part of it. A blank row has an `error` instead."""

    question: Question | None
    row: dict[str, Any]
    extra: dict[str, Any]
    columns: Columns
    error: str | None = None


class Data:
    """Checks every row when it is made, and reads them again when iterated, so it holds none in memory.

    Without `with_answers`, gold answers are not read, and count as extra fields. With `keep_blank`, a row without
    a dialogue is an item too, so that it keeps its place in an output.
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
        layout, stored = with_tags(layout), isinstance(source, str | Path)
        self._multi_only = isinstance(source, str) and is_name(source) and source.startswith("cicero-multi")
        rows = open_source(source, layout)
        self._rows, self._layout = by_dialogue(lambda: (_flat(*row, layout) for row in rows()), layout)
        self._labelled, self._with_answers, self._keep_blank = labelled, with_answers or self._multi_only, keep_blank
        self._layout = settled(self._layout, self._drafts(lenient=skip_invalid or bool(limit)), stored)
        self.skipped, self.most_options, self._valid = 0, 0, 0
        self.problems: list[str] = []
        self.column_names: dict[str, None] = {}
        self._check(limit, skip_invalid)
        if not self.most_options:
            problems = [*self.problems, *(item.error for item in islice(self._items(), 1) if isinstance(item, Item))]
            lack = "no questions, or none that is ticked as checked" if labelled else "no questions"
            raise InputError(problems[0] if problems else f"{source if stored else 'the data'}: has {lack}")
        order = list(range(self._valid if sample is not None else 0))
        random.Random(seed).shuffle(order)
        self._chosen = None if sample is None else set(order[:sample])

    def __len__(self) -> int:
        return self._valid if self._chosen is None else len(self._chosen)

    def __iter__(self) -> Iterator[Item]:
        valid = enumerate(islice((item for item in self._items() if isinstance(item, Item)), self._valid))
        return (item for index, item in valid if self._chosen is None or index in self._chosen)

    def questions(self) -> list[Question]:
        return [item.question for item in self if item.question]

    def warn_of_skipped(self) -> None:
        if self.skipped:
            warnings.warn(f"skipped {self.skipped} invalid rows; the first: {self.problems[0]}", RexgotWarning, 1)

    def _check(self, limit: int | None, skip_invalid: bool) -> None:
        for item in self._items():
            if isinstance(item, InputError):
                if not skip_invalid:
                    raise item
                self.skipped += 1
                self.problems = [*self.problems, str(item)][:_PROBLEMS_KEPT]
                continue
            if not self._valid and item.question and "target" not in item.columns | self._layout.columns:
                about_one = item.question.kind != "other" and "target" in item.question.question.lower()
                if name := mistyped("target", item.extra) or " or ".join(item.extra if about_one else ())[:80]:
                    raise InputError(f"{name} could hold the target; pass --column target=NAME, or --column target=")
            self._valid += 1
            self.most_options = max(self.most_options, len(item.question.options) if item.question else 0)
            self.column_names |= dict.fromkeys(item.row)
            if self._valid == limit:
                return

    def _drafts(self, lenient: bool) -> Iterator[Draft]:
        for place, row in (each for each in self._rows() if not isinstance(each[1], Question)):
            # A bad row that is sure to stop the check stops this pass too, so the refusal is quick.
            with suppress(InputError) if lenient else nullcontext():
                yield Draft(place, row, self._layout, self._with_answers)

    def _items(self) -> Iterator[Item | InputError]:
        for place, row in self._rows():
            try:
                item = self._item(place, row)
                if item and not (self._multi_only and item.question and len(item.question.gold) < 2):
                    yield item
            except InputError as error:
                yield error

    def _item(self, place: str, row: Any) -> Item | None:
        """Where labels are needed, a row that nobody checked is left out."""
        if isinstance(row, Question):
            question, fields = row, Item(row, {}, {}, {})
        else:
            draft = Draft(place, row, self._layout, self._with_answers)
            fields = Item(None, row, {name: row[name] for name in unused(row, draft.columns)}, draft.columns)
            if self._labelled and draft.checked is False:
                return None
            if self._keep_blank and "dialogue" in draft.columns and not any(draft.messages):
                return fields._replace(error=f"{place}: dialogue is missing; fill it in")
            question = draft.question()
        if self._labelled and question.answer is None:
            name = mistyped("answer", fields.extra) or "NAME"
            fix = "--blank-as-none" if "answer" in fields.columns else f"--column answer={name}"
            raise InputError(f"{place}: answer is missing; give it, pass {fix}, or use `rexgot predict`")
        return fields._replace(question=question)


def _flat(place: str, row: Any, layout: Layout) -> Row:
    try:
        if not isinstance(row, Question | InputError):
            check_row(place, row)
            with reading(place, "a nested field"):
                row = with_nested(row, layout.columns)
    except InputError as error:
        row = error
    return place, row


def without_row_numbers(questions: list[Question]) -> list[Question]:
    """Ids that only number a file's rows name no dialogue, so they must not match those of another file."""
    ids, count = {question.id for question in questions}, len(questions)
    numbered = any(ids == set(map(str, range(first, count + first))) for first in (0, 1))
    return [question.model_copy(update={"id": None}) for question in questions] if numbered else questions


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
