"""Reading predictions to score, ours or anyone's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, StrictInt

from rexgot.data.sources import plain_json_lines
from rexgot.errors import InputError
from rexgot.eval.records import Record
from rexgot.programs.graph import Graph
from rexgot.question import Question
from rexgot.storage import validated


class _Line(BaseModel):
    index: StrictInt | None = None
    answer: list[StrictInt] | None
    probabilities: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    confidence: float | None = Field(None, ge=0, le=1)
    graph: Graph | None = None


def read_predictions(path: Path, questions: Sequence[Question]) -> list[Record]:
    """One JSON line per question: an object with `answer`, or the bare list. An `index` overrides the order."""
    records: dict[int, Record] = {}
    for order, (place, row) in enumerate(plain_json_lines(path / "predictions.jsonl" if path.is_dir() else path)):
        line = validated(place, _Line, {"answer": row} if isinstance(row, list) else row)
        index = order if line.index is None else line.index
        if not 0 <= index < len(questions):
            raise InputError(
                f"{place}: the data has only {len(questions)} questions; score the data that was predicted"
            )
        if index in records and records[index].answer is not None:
            raise InputError(f"{place}: question {index} is answered twice; keep one line for it")
        options = len(questions[index].options)
        if any(not 0 <= chosen < options for chosen in line.answer or ()):
            raise InputError(f"{place}: answer: indexes must run from 0 to {options - 1}")
        if line.probabilities is not None and len(line.probabilities) != options:
            raise InputError(
                f"{place}: probabilities: give one for each of the {options} options, "
                "or pass the run's own --limit, --sample and --seed"
            )
        answer = None if line.answer is None else sorted(set(line.answer))
        records[index] = Record(**dict(line) | {"index": index, "answer": answer})
    if len(records) != len(questions):
        raise InputError(
            f"{path}: has {len(records)} predictions for {len(questions)} questions; "
            "finish the run, or pass the same --limit, --sample and --seed"
        )
    return [records[index] for index in range(len(questions))]
