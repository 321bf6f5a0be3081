"""The rows that are most worth checking, as a sheet that a person corrects, and that is then read back as labels."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from rexgot.data.cells import plain_name
from rexgot.data.columns import find
from rexgot.data.long_cells import CELL_UNITS, split_cell, units
from rexgot.data.messages import read_messages
from rexgot.data.writing import writing
from rexgot.dialogue import one_line
from rexgot.errors import InputError
from rexgot.export.columns import Offered, Prediction, joined
from rexgot.export.own_columns import OwnColumns
from rexgot.export.shortlist import Candidate, Shortlist
from rexgot.export.workbook import Column
from rexgot.option import matching, name_of, with_parents
from rexgot.question import LETTERS, OptionText, Question

_PARTS = ("dialogue", "target", "question", "options", "answer", "id")
_OURS = ("row", "checked", "choices offered", "model's answer", "confidence", "warnings", *_PARTS)
_OPTIONS = TypeAdapter(list[OptionText])
_CHECKED = Column("checked", tick=True, hint="Type x once this row is right. Only checked rows become labels.")


class ReviewSheet:
    """Keeps `size` of the rows that it is shown, as `Shortlist` chooses them.

    Args:
        labelled: The keys of dialogues that the program was trained on. They come after all the others.
    """

    def __init__(self, path: Path, size: int, own: OwnColumns, offered: Offered, labelled: Collection[str]) -> None:
        self.path = path
        self._own = own
        self._shortlist = Shortlist(size, [name_of(tag) for tag in offered.shared], labelled)
        # A tag called "question" can have no column of its own.
        self._tags = [] if any(_is_ours(name_of(tag)) for tag in offered.shared) else offered.shared
        self._is_workbook = path.suffix.lower() == ".xlsx"
        if self._is_workbook and units(_options_cell(offered.shared)) > CELL_UNITS:
            raise InputError(f"{path}: these tags are too long for a workbook's cell; end the name with .csv")

    def add(self, prediction: Prediction, cells: Mapping[str, Any]) -> None:
        if prediction.question:
            self._shortlist.add(prediction, prediction.question, cells)

    def write(self, overwrite: bool) -> str:
        """Write the rows, least certain first. Returns what the person is to do."""
        kept = self._shortlist.chosen()
        questions = [candidate.question for candidate in kept]
        theirs = self._their_columns(kept)
        frozen = _frozen_columns(questions)
        columns = [*frozen, *self._scrolling_columns(questions, theirs.values())]
        with writing(self.path, columns, overwrite, frozen=len(frozen)) as write:
            for candidate in kept:
                row = {column.name: candidate.cells.get(key) for key, column in theirs.items()}
                row |= self._row(candidate.prediction, candidate.question)
                write({column.name: row.get(column.name) for column in columns if column.heading})
        what = "ticks" if self._tags else "answer"
        return f"wrote {len(kept)} rows to review to {self.path}; correct a row's {what}, then put an x under checked"

    def _their_columns(self, kept: Sequence[Candidate]) -> dict[str, Column]:
        """The user's columns. One that clashes with ours is renamed, or left out if a question was read from it."""
        read_from = set()
        for candidate in kept:
            read_from |= candidate.prediction.row.keys() - candidate.prediction.extra.keys()
        return self._own.beside(self._clashes, left_out={name for name in read_from if self._clashes(name)})

    def _scrolling_columns(self, questions: Sequence[Question], theirs: Iterable[Column]) -> list[Column]:
        """The columns after the frozen ones. A question that all rows share goes near the end, out of the way."""
        same_question = len({question.question for question in questions}) == 1
        columns = []
        if not same_question:
            columns.append(Column("question", width=30, wrap=True))
        columns += self._answer_columns()
        columns += [Column("model's answer", width=30, wrap=True), Column("confidence", number_format="0.00"), *theirs]
        if any(question.id for question in questions):
            columns.append(Column("id"))
        columns += [Column("row", width=8), Column("warnings", width=30)]
        if not any(question.target for question in questions):
            # Without it, a column of the user's such as `turn` would be read as the target.
            columns.append(Column("target", hidden=True))
        if same_question:
            columns.append(Column("question", width=30))
        columns.append(Column("options", hidden=True))
        _, *further_parts = max(map(self._dialogue_cells, questions), key=len, default=["dialogue"])
        return columns + [Column(name, width=60) for name in further_parts]

    def _dialogue_cells(self, question: Question) -> dict[str, str]:
        text = _dialogue_text(question)
        return split_cell("dialogue", text) if self._is_workbook else {"dialogue": text}

    def _clashes(self, name: str) -> bool:
        return _is_ours(name) or matching([name], self._tags) != [None]

    def _answer_columns(self) -> list[Column]:
        if self._tags:
            return [Column(name_of(tag), tick=True, hint=str(tag)) for tag in self._tags]
        return [Column("choices offered", width=60, wrap=True), Column("answer")]

    def _row(self, prediction: Prediction, question: Question) -> dict[str, Any]:
        """The cells of our own columns."""
        return {
            "row": prediction.index + 1,
            "id": question.id,
            **self._dialogue_cells(question),
            "target": question.target,
            "model's answer": prediction.error or joined(prediction.tags or []) or "none",
            "confidence": prediction.confidence and round(prediction.confidence, 4),
            "warnings": "\n".join(prediction.warnings) or None,
            "question": question.question,
            "options": _options_cell(question.options),
            **self._answer_cells(prediction, question),
        }

    def _answer_cells(self, prediction: Prediction, question: Question) -> dict[str, str | None]:
        """The ticks or the letters to correct. They start as the model's, and are blank if the question failed."""
        chosen = with_parents(question.options, prediction.answer or ())
        if self._tags:
            return {question.names[index]: "x" for index in chosen}
        choices = [f"({LETTERS[index]}) {one_line(name)}" for index, name in enumerate(question.names)]
        letters = ", ".join(LETTERS[index] for index in chosen) or "none"
        return {"choices offered": "\n".join(choices), "answer": None if prediction.answer is None else letters}


def _dialogue_text(question: Question) -> str:
    """A turn a line, or a JSON list where those lines would be read back as something else."""
    turns = [one_line(turn) for turn in question.dialogue if turn.strip()]
    text = "\n".join(turns)
    with suppress(ValueError):
        if read_messages(text) == turns:
            return text
    return json.dumps(turns, ensure_ascii=False)


def _frozen_columns(questions: Sequence[Question]) -> list[Column]:
    """The first columns, which stay in view."""
    columns = [Column("dialogue", width=60, wrap=True)]
    if any(question.target for question in questions):
        columns.append(Column("target", width=30, wrap=True))
    return [*columns, _CHECKED]


def _is_ours(name: str) -> bool:
    """Whether a column of this name would be read back in place of one of the sheet's own, or beside it."""
    read = find([*_PARTS, name], {}, has_options=True).values()
    return plain_name(name) in map(plain_name, _OURS) or any(name in names for names in read)


def _options_cell(options: list[str]) -> str:
    return json.dumps(_OPTIONS.dump_python(options), ensure_ascii=False)
