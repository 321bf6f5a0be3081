"""Checking data, and reading it as questions."""

import random
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rexgot.data.layout import Columns, Layout, mistyped, plain_name
from rexgot.data.numbering import MaskEvidence, Numbering
from rexgot.data.rows import BlankRow, Draft
from rexgot.data.sources import Source, is_name, open_source
from rexgot.data.turn_rows import by_dialogue
from rexgot.errors import InputError, RexgotWarning
from rexgot.question import Question, Task
from rexgot.storage import validated

_PROBLEMS_KEPT = 20


class Item(NamedTuple):
    """A question, the row that it came from, and those of the row's fields that are no part of it.

    A row that `keep_blank` kept has an `error` in place of a question.
    """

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
        self._stored = isinstance(source, str | Path)
        self._multi_only = isinstance(source, str) and is_name(source) and source.startswith("cicero-multi")
        self._rows, self._layout, self._limit = by_dialogue(open_source(source, layout), layout), layout, limit
        self._labelled, self._with_answers = labelled, with_answers or self._multi_only
        self._skip_invalid, self._keep_blank = skip_invalid, keep_blank
        self.answer_base, self.turn_base = self._bases()
        self.skipped, self.most_options, self._valid = 0, 0, 0
        self.problems: list[str] = []
        self.column_names: dict[str, None] = {}
        self._check()
        if not self._valid:
            name = source if self._stored else "the data"
            raise InputError(self.problems[0] if self.problems else f"{name}: has no questions; add some")
        self._chosen = None if sample is None else _sampled(self._valid, sample, seed)

    def __len__(self) -> int:
        return self._valid if self._chosen is None else len(self._chosen)

    def __iter__(self) -> Iterator[Item]:
        valid = (item for item in self._items() if isinstance(item, Item))
        for index, item in enumerate(islice(valid, self._valid)):
            if self._chosen is None or index in self._chosen:
                yield item

    def questions(self) -> list[Question]:
        return [item.question for item in self if item.question]

    def warn_of_skipped(self) -> None:
        if self.skipped:
            message = f"skipped {self.skipped} invalid rows; the first: {self.problems[0]}"
            warnings.warn(message, RexgotWarning, stacklevel=1)

    def _check(self) -> None:
        for item in self._items():
            if isinstance(item, InputError):
                if not self._skip_invalid:
                    raise item
                self.skipped += 1
                self.problems = [*self.problems, str(item)][:_PROBLEMS_KEPT]
                continue
            if not self._valid:
                _warn_of_target(item)
            self._valid += 1
            self.most_options = max(self.most_options, len(item.question.options) if item.question else 0)
            self.column_names |= dict.fromkeys(item.row)
            if self._valid == self._limit:
                return

    def _items(self) -> Iterator[Item | InputError]:
        for place, row in self._rows():
            try:
                item = self._item(place, row)
            except InputError as error:
                kept = self._keep_blank and isinstance(error, BlankRow)
                yield Item(None, error.row, error.row, error.columns, str(error)) if kept else error
                continue
            if not self._multi_only or len(item.question.gold) > 1:
                yield item

    def _item(self, place: str, row: Any) -> Item:
        if isinstance(row, Question):
            item = Item(row, {}, {}, {})
        else:
            draft = Draft.read(place, row, self._layout, self._with_answers)
            item = Item(draft.question(self.answer_base, self.turn_base), draft.row, draft.extra, draft.columns)
        if self._labelled and item.question.answer is None:
            blank = (
                "pass --blank-as-none"
                if "answer" in item.columns
                else f"pass --column answer={mistyped('answer', item.extra) or 'NAME'}"
            )
            raise InputError(f"{place}: answer is missing; name the right options, {blank}, or use `rexgot predict`")
        return item

    def _drafts(self) -> Iterator[Draft]:
        for place, row in self._rows():
            if not isinstance(row, Question):
                # A bad row that is sure to stop the check stops this pass too, so the refusal is quick.
                with suppress(InputError) if self._skip_invalid or self._limit else suppress(BlankRow):
                    yield Draft.read(place, row, self._layout, self._with_answers)

    def _bases(self) -> tuple[int, int]:
        """The whole file decides, so that `limit` cannot change what a row means."""
        answers, turns = Numbering("answer", "--answer-base"), Numbering("target", "--turn-base")
        hint, listed, doubtful = None, False, False
        masks = MaskEvidence()
        for draft in self._drafts():
            if draft.gold:
                masks.see(draft.place, draft.gold)
            if draft.gold and draft.gold.numbered:
                answers.see(draft.place, draft.gold.values, len(draft.texts["options"]))
                hint, listed = draft.first_option_number, listed or draft.gold.listed
                doubtful = self._stored and plain_name(draft.columns["answer"][0]) != "correctanswers"
            if draft.turn is not None and draft.turn >= 0:
                turns.see(draft.place, [draft.turn], len(draft.messages))
        if self._layout.answers_as is None and masks.are_masks():
            self._layout = self._layout.model_copy(update={"answers_as": "mask"})
            return self._bases()
        answer_base, turn_base = self._layout.answer_base, self._layout.turn_base
        # A true list of integers is our own format and CICERO's, which count from 0.
        if answer_base is None and listed and doubtful and not (answers.from_zero or answers.from_one):
            message = "no answer is 0, yet answers were counted from 0; pass --answer-base 0 or --answer-base 1"
            warnings.warn(message, RexgotWarning, stacklevel=1)
        return (
            (0 if listed else answers.base(hint)) if answer_base is None else answer_base,
            turns.base() if turn_base is None else turn_base,
        )


def _warn_of_target(item: Item) -> None:
    if "target" in item.columns or not item.row or not item.question:
        return
    if name := mistyped("target", item.extra):
        message = f"the column {name!r} was not read as the target; if it is, pass --column target={name}"
    elif item.extra and re.search(r"\btarget\b", item.question.question, re.IGNORECASE):
        message = (
            f"the question is about a target; if that is in {' or '.join(item.extra)[:80]}, pass --column target=NAME"
        )
    else:
        return
    warnings.warn(message, RexgotWarning, stacklevel=1)


def _sampled(count: int, size: int, seed: int) -> set[int]:
    order = list(range(count))
    random.Random(seed).shuffle(order)
    return set(order[:size])


def load_data(
    source: Source,
    *,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    labelled: bool = False,
    skip_invalid: bool = False,
    columns: Mapping[str, str | list[str]] = {},
    question: str | None = None,
    options: list[str] | None = None,
    answers_as: str | None = None,
    answer_base: int | None = None,
    turn_base: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    rows: str | None = None,
    blank_as_none: bool = False,
    task: Task | None = None,
) -> list[Question]:
    """Read and check questions.

    Args:
        source: A file or `datasets` folder, `-`, `sample`, `cicero:SPLIT`, `cicero-v2:SPLIT`, `cicero-multi:SPLIT`,
            `hf:OWNER/NAME:SPLIT`, or a `datasets.Dataset`, a data frame or another iterable of rows.
        limit: Keep the first so many.
        sample: Then keep so many at random, in their order. A larger sample includes a smaller one.
        seed: Seeds the sample.
        labelled: Refuse a question that has no gold answer.
        skip_invalid: Leave bad rows out, with a warning that counts them.

    The other arguments are the fields of `Layout`, such as `columns={"dialogue": "body"}`.
    """
    layout = {name: value for name, value in locals().items() if name in Layout.model_fields}
    checked = validated("load_data", Layout, layout)
    data = Data(source, checked, limit=limit, sample=sample, seed=seed, labelled=labelled, skip_invalid=skip_invalid)
    data.warn_of_skipped()
    return data.questions()
