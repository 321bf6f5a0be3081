"""The questions on which two runs disagree, as a sheet."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rexgot.eval.compare.grid import shared_questions
from rexgot.eval.run_folder import Run
from rexgot.eval.tables import to_csv
from rexgot.export.columns import joined, labels
from rexgot.outputs import regenerate
from rexgot.question import LETTERS, Question

DISAGREEMENTS = "disagreements.csv"
HEADER = "run,reference,number,id,target,question,options,gold,answer,reference answer,right"


def write_disagreements(path: Path, pairs: Iterable[tuple[str, Run, str, Run]]) -> None:
    """Write a row for each differing answer. A pair has a run's name, the run, its reference's name and that run."""
    rows = []
    for name, run, reference_name, reference in pairs:
        for question, ours, theirs in shared_questions(run, reference):
            if ours.answer != theirs.answer:
                right = _who_is_right(question, ours.answer, theirs.answer)
                options = "\n".join(f"({LETTERS[index]}) {text}" for index, text in enumerate(question.names))
                asked = (ours.index + 1, question.id, question.target, question.question, options)
                answers = (_answer(question, each) for each in (question.gold, ours.answer, theirs.answer))
                rows.append([name, reference_name, *asked, *answers, right])
    # Without the byte-order mark, Excel reads UTF-8 as Windows-1252.
    regenerate(path, to_csv([HEADER.split(","), *rows]).encode("utf-8-sig", errors="replace"))


def _who_is_right(question: Question, ours: list[int] | None, theirs: list[int] | None) -> str:
    if ours == question.gold:
        return "run"
    if theirs == question.gold:
        return "reference"
    return "neither"


def _answer(question: Question, answer: Sequence[int] | None) -> str:
    if answer is None:
        return "failed"
    names = labels(question.options)
    return joined([names[index] for index in answer]) or "none"
