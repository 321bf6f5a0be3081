"""Reading predictions to score, ours or anyone's."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, StrictInt

from rexgot.data.sources import plain_json_lines
from rexgot.errors import InputError
from rexgot.eval.run_folder import Run, stored_setup
from rexgot.inference.pairing import ByKey, question_key, records_for
from rexgot.inference.records import Record
from rexgot.option import key_of
from rexgot.programs.graph import Graph
from rexgot.question import Question
from rexgot.storage import validated

_LOG = "predictions.jsonl"
_SAME_DATA = "score the data that was predicted, with the same options, --limit, --sample and --seed"


class _Line(BaseModel):
    index: StrictInt | None = None
    id: str | StrictInt | None = None
    question_key: str | None = None
    answer: list[StrictInt] | None
    probabilities: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    confidence: float | None = Field(None, ge=0, le=1)
    graph: Graph | None = None


class _Placed(NamedTuple):
    """A line, and where it stands in its file, for messages."""

    place: str
    line: _Line


def read_predictions(path: Path, questions: Sequence[Question]) -> list[Record]:
    """The record of each question, from a run or from JSON lines that each have an `answer` or are the bare list.

    Lines are paired by their `question_key`, or else their `id`, or else their `index` or order.
    """
    log = _file_of(path)
    if log.name == _LOG and stored_setup(log.parent):
        run = Run.read(log.parent)
        found = records_for(questions, run.questions, run.records)
    else:
        pairs = zip(_paired(path, _lines(log), questions), questions, strict=True)
        found = [_record(placed.place, placed.line, question) if placed else None for placed, question in pairs]
    if None in found:
        first = f"question {found.index(None) + 1} is the first"
        raise InputError(f"{path}: does not answer {found.count(None)} of these questions ({first}); {_SAME_DATA}")
    return [record.model_copy(update={"index": index}) for index, record in enumerate(filter(None, found))]


def refuse_same(path: Path, against: Path) -> None:
    """Refuse to compare predictions with themselves, however their two paths are spelled."""
    ours = _file_of(path)
    theirs = _file_of(against)
    if ours.exists() and theirs.exists() and ours.samefile(theirs):
        raise InputError(f"--against {against}: is the same run as {path}; name another, or leave the flag out")


def _file_of(path: Path) -> Path:
    return path / _LOG if path.is_dir() else path


def _lines(path: Path) -> dict[int, _Placed]:
    """The file's lines by their `index`, or else by their order. A later line may answer a question that failed."""
    lines: dict[int, _Placed] = {}
    for order, (place, row) in enumerate(plain_json_lines(path)):
        line = validated(place, _Line, {"answer": row} if isinstance(row, list) else row)
        index = order if line.index is None else line.index
        if index in lines and lines[index].line.answer is not None:
            raise InputError(f"{place}: question {index} is answered twice; keep one line for it")
        lines[index] = _Placed(place, line)
    return dict(sorted(lines.items()))


def _paired(path: Path, lines: dict[int, _Placed], questions: Sequence[Question]) -> list[_Placed | None]:
    """The line that answers each question, or None."""

    def by(of_line: Callable[[_Line], object], of_question: Callable[[Question], object]) -> list[_Placed | None]:
        keyed = ByKey((str(of_line(placed.line)), placed) for placed in lines.values())
        return [keyed.take(str(of_question(question))) for question in questions]

    if any(line.question_key for _, line in lines.values()):
        return by(lambda line: line.question_key, question_key)
    if len(lines) != len(questions):
        raise InputError(f"{path}: has {len(lines)} predictions for {len(questions)} questions; {_SAME_DATA}")
    ids = [question.id for question in questions]
    if None in ids or any(line.id is None for _, line in lines.values()):
        return [lines.get(index) for index in range(len(questions))]
    if len(set(ids)) == len(ids):
        return by(lambda line: line.id, lambda question: question.id)
    # Questions that share an id are told apart only by their order.
    return [placed if str(placed.line.id) == own else None for placed, own in zip(lines.values(), ids, strict=True)]


def _record(place: str, line: _Line, question: Question) -> Record:
    options = len(question.options)
    if line.graph and [*map(key_of, line.graph.options)] != [*map(key_of, question.options)]:
        raise InputError(f"{place}: answers a question with other options; {_SAME_DATA}")
    if any(not 0 <= chosen < options for chosen in line.answer or ()):
        raise InputError(f"{place}: answer: indexes must run from 0 to {options - 1}")
    if line.probabilities is not None and len(line.probabilities) != options:
        raise InputError(f"{place}: probabilities: give one for each of the {options} options, or {_SAME_DATA}")
    answer = None if line.answer is None else sorted(set(line.answer))
    return Record(
        index=0, answer=answer, probabilities=line.probabilities, confidence=line.confidence, graph=line.graph
    )
