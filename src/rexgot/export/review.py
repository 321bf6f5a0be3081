"""The least certain rows, as a sheet that a person corrects, and that is then read back as labels."""

import heapq
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from rexgot.data.cells import plain_name
from rexgot.data.columns import find
from rexgot.data.writing import writing
from rexgot.dialogue import one_line
from rexgot.errors import InputError
from rexgot.export.columns import Offered, Prediction, joined
from rexgot.export.own_columns import OwnColumns
from rexgot.export.workbook import CELL_UNITS, Column, units
from rexgot.option import matching, name_of, with_parents
from rexgot.question import LETTERS, OptionText, Question

_PARTS = ("dialogue", "target", "question", "options", "answer", "id")
_OURS = ("row", "checked", "choices offered", "model's answer", "confidence", "warnings", *_PARTS)
_OPTIONS = TypeAdapter(list[OptionText])
_CHECKED = Column("checked", tick=True, hint="Type x once this row is right. Only checked rows become labels.")


class ReviewSheet:
    """Keeps the `size` least certain of the rows that it is shown.

    Args:
        labelled: The keys of dialogues that the program was trained on. They come after all the others.
    """

    def __init__(self, path: Path, size: int, own: OwnColumns, offered: Offered, labelled: Collection[str]) -> None:
        self.path, self._size, self._own, self._labelled = path, size, own, set(labelled)
        # A tag called "question" can have no column of its own.
        self._tags = [] if any(_is_ours(name_of(tag)) for tag in offered.shared) else offered.shared
        self._kept: list[tuple[bool, float, int, Prediction, Mapping[str, Any]]] = []
        if path.suffix.lower() == ".xlsx" and units(_options_cell(offered.shared)) > CELL_UNITS:
            raise InputError(f"{path}: these tags are too long for a workbook's cell; end the name with .csv")

    def add(self, prediction: Prediction, cells: Mapping[str, Any]) -> None:
        if prediction.question:
            is_new = prediction.question.dialogue_key not in self._labelled
            push = heapq.heappush if len(self._kept) < self._size else heapq.heappushpop
            push(self._kept, (is_new, -prediction.certainty, -prediction.index, prediction, cells))

    def write(self, overwrite: bool) -> str:
        """Least certain first. Returns what the person is to do."""
        kept = [(each, each.question, cells) for *_, each, cells in sorted(self._kept, reverse=True) if each.question]
        used = {name for each, _, _ in kept for name in each.row.keys() - each.extra.keys()}
        theirs = self._own.beside(self._clashes, left_out={name for name in used if self._clashes(name)})
        lead = [Column("dialogue", width=60, wrap=True), _CHECKED]
        if has_target := any(question.target for _, question, _ in kept):
            lead.insert(1, Column("target", width=30, wrap=True))
        same_question = len({question.question for _, question, _ in kept}) == 1
        columns = [
            *lead,
            *self._answer_columns(),
            Column("model's answer", width=30, wrap=True),
            Column("confidence"),
            *theirs.values(),
            *[Column("id")] * any(question.id for _, question, _ in kept),
            Column("row", width=8),
            Column("warnings", width=30),
            # Without it, a column of the user's such as `turn` would be read as the target.
            *[Column("target", hidden=True)] * (not has_target),
            Column("options", hidden=True),
        ]
        columns.insert(-1 if same_question else len(lead), Column("question", width=30, wrap=not same_question))
        with writing(self.path, columns, overwrite, frozen=len(lead)) as write:
            for prediction, question, cells in kept:
                row = {column.name: cells.get(key) for key, column in theirs.items()} | self._row(prediction, question)
                write({column.name: row.get(column.name) for column in columns if column.heading})
        what = "ticks" if self._tags else "answer"
        return f"wrote {len(kept)} rows to review to {self.path}; correct a row's {what}, then put an x under checked"

    def _clashes(self, name: str) -> bool:
        return _is_ours(name) or matching([name], self._tags) != [None]

    def _answer_columns(self) -> list[Column]:
        if self._tags:
            return [Column(name_of(tag), tick=True, hint=str(tag)) for tag in self._tags]
        return [Column("choices offered", width=60, wrap=True), Column("answer")]

    def _row(self, prediction: Prediction, question: Question) -> dict[str, Any]:
        """The ticks or the letters start as the model's, and are blank if the question failed."""
        chosen = with_parents(question.options, prediction.answer or ())
        row = {
            "row": prediction.index + 1,
            "id": question.id,
            "dialogue": "\n".join(map(one_line, question.dialogue)),
            "target": question.target,
            "model's answer": prediction.error or joined(prediction.tags or []) or "none",
            "confidence": prediction.confidence and round(prediction.confidence, 4),
            "warnings": "\n".join(prediction.warnings) or None,
            "question": question.question,
            "options": _options_cell(question.options),
        }
        if self._tags:
            return row | {question.names[index]: "x" for index in chosen}
        return row | {
            "choices offered": "\n".join(f"({LETTERS[n]}) {one_line(name)}" for n, name in enumerate(question.names)),
            "answer": None if prediction.answer is None else ", ".join(LETTERS[index] for index in chosen) or "none",
        }


def _is_ours(name: str) -> bool:
    """Whether a column of this name would be read back in place of one of the sheet's own, or beside it."""
    read = find([*_PARTS, name], {}, has_options=True).values()
    return plain_name(name) in map(plain_name, _OURS) or any(name in names for names in read)


def _options_cell(options: list[str]) -> str:
    return json.dumps(_OPTIONS.dump_python(options), ensure_ascii=False)
