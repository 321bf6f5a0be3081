"""The questions on which two runs disagree, as a sheet."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rexgot.data.writing import writing
from rexgot.eval.compare.grid import shared_questions
from rexgot.eval.run_folder import Run
from rexgot.question import LETTERS

DISAGREEMENTS = "disagreements.csv"
_COLUMNS = (
    "run",
    "reference",
    "number",
    "id",
    "target",
    "question",
    "options",
    "gold",
    "answer",
    "reference answer",
    "right",
)


def write_disagreements(path: Path, pairs: Iterable[tuple[str, Run, str, Run]]) -> None:
    """`pairs` has a run's name, the run, its reference's name and the reference."""
    with writing(path, _COLUMNS) as write:
        for name, run, reference_name, reference in pairs:
            for question, ours, theirs in shared_questions(run, reference):
                if ours.answer != theirs.answer:
                    right = {ours.answer == question.gold: "run", theirs.answer == question.gold: "reference"}
                    options = "\n".join(f"({LETTERS[index]}) {text}" for index, text in enumerate(question.options))
                    asked = (ours.index + 1, question.id, question.target, question.question, options)
                    answers = map(_letters, (question.gold, ours.answer, theirs.answer))
                    write(
                        dict(
                            zip(
                                _COLUMNS,
                                (name, reference_name, *asked, *answers, right.get(True, "neither")),
                                strict=True,
                            )
                        )
                    )


def _letters(answer: Sequence[int] | None) -> str:
    return "failed" if answer is None else ", ".join(LETTERS[index] for index in answer) or "none"
