"""A teacher's answers, in place of labels. They are saved as they arrive, so that none is paid for twice."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import dspy

from rexgot.errors import InputError, RexgotWarning
from rexgot.eval.run_folder import append_record, read_records
from rexgot.eval.runs import describe_setup
from rexgot.inference.records import answer_all
from rexgot.optimize.finetuning.examples import SoftLabels, asked_key
from rexgot.optimize.split import by_dialogue
from rexgot.programs.own import as_program
from rexgot.programs.program import Program
from rexgot.programs.rex_got import ReXGoT
from rexgot.question import Question, digest

ANSWERS_FILE = "teacher.jsonl"


class Teacher:
    """A model runs ReX-GoT, with the student's `select`. A program runs as it is."""

    def __init__(self, teacher: dspy.BaseLM | dspy.Module, student: Program, folder: Path) -> None:
        if isinstance(teacher, dspy.BaseLM):
            self._program: Program = ReXGoT(select=student.settings.select, seed=student.settings.seed)
            self._program.set_lm(teacher)
        else:
            self._program = as_program(teacher)
        self._path = folder / ANSWERS_FILE

    def describe(self) -> str:
        setup = describe_setup(self._program, ())
        # The hardware may change between an interruption and its resuming.
        own = [setup.own_state] if setup.own_state else []
        asked = digest([setup.program_hash, setup.settings, setup.lm["model"], *own])
        return f"{setup.program} on {setup.lm['model']} ({asked})"

    def ask(self, questions: Sequence[Question], progress: Callable[..., None]) -> None:
        """Ask what has no answer yet. The file holds no text of the questions."""
        done = {index for index, record in read_records(self._path).items() if record.answer is not None}
        missing = [each for each in enumerate(questions) if each[0] not in done]
        for count, record in enumerate(answer_all(self._program, missing, ordered=False) if missing else (), 1):
            append_record(self._path, record.model_copy(update={"graph": None, "id": None, "warnings": []}))
            progress(len(done) + count, len(questions), "asking the teacher")

    def labelled(self, questions: Sequence[Question]) -> tuple[list[Question], SoftLabels]:
        """The questions that it answered, with its answers; and each option's probability, moved halfway to the answer.

        A student averages what it cannot tell apart, and on the probabilities alone it would select too little.
        """
        records, answered, soft = read_records(self._path), [], defaultdict[str, dict[str, float]](dict)
        for index, question in enumerate(questions):
            if (record := records.get(index)) and record.probabilities is not None:
                answered.append(question.model_copy(update={"answer": record.answer}))
                soft[asked_key(question)] |= {
                    option: (record.probabilities[place] + (place in (record.answer or ()))) / 2
                    for place, option in enumerate(question.options)
                }
        if failed := [record.error for record in records.values() if record.error]:
            message = f"left out {len(failed)} of the questions, on which the teacher failed; the first: {failed[0]}"
            if len(by_dialogue(answered)) < 2:
                raise InputError(f"{message}; use another teacher")
            warnings.warn(message, RexgotWarning, stacklevel=1)
        return answered, soft
