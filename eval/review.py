"""The least certain rows, as a sheet that is corrected by hand and then read back as labels."""

import heapq
from pathlib import Path
from typing import Any

from rexgot.data.writing import writing
from rexgot.dialogue import one_line
from rexgot.eval.records import Record
from rexgot.question import LETTERS, Question

_COLUMNS = ("row", "id", "dialogue", "target", "answer", "model's answer", "confidence", "question", "options")


class ReviewSheet:
    """Keeps the `size` least certain of the rows that it is shown."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: list[tuple[float, int, dict[str, Any]]] = []

    def add(self, question: Question, record: Record) -> None:
        push = heapq.heappush if len(self._kept) < self._size else heapq.heappushpop
        push(self._kept, (-record.certainty, -record.index, _row(question, record)))

    def write(self, path: Path) -> int:
        """Least certain first. Returns the number of rows."""
        with writing(path, _COLUMNS) as write:
            for *_, row in sorted(self._kept, reverse=True):
                write(row)
        return len(self._kept)


def _row(question: Question, record: Record) -> dict[str, Any]:
    """`answer` starts as the model's, and is blank if the question failed."""
    options = [f"({letter}) {one_line(option)}" for letter, option in zip(LETTERS, question.options, strict=False)]
    chosen = [options[index] for index in record.answer or ()]
    return {
        "row": record.index + 1,
        "id": question.id,
        "dialogue": "\n".join(map(one_line, question.dialogue)),
        "target": question.target,
        "answer": None if record.answer is None else ", ".join(LETTERS[index] for index in record.answer) or "none",
        "model's answer": record.error or "\n".join(chosen) or "none",
        "confidence": record.confidence and round(record.confidence, 4),
        "question": question.question,
        "options": "\n".join(options) if options[1:] else question.options,
    }
