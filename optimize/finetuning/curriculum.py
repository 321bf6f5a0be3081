"""From labelled questions to lessons, by running the program itself with the gold answers."""

import random
from collections.abc import Sequence
from typing import Any

import dspy

from rexgot.errors import QuestionError
from rexgot.lm.model import current_lm, questions_at_once
from rexgot.programs.program import Program
from rexgot.programs.prompting.adapter import Draw, StepPredict
from rexgot.programs.prompting.lessons import Lesson, LessonAdapter
from rexgot.programs.settings import StepSettings
from rexgot.programs.step import Walk
from rexgot.question import Question
from rexgot.signatures import Verdict
from rexgot.threads import stream


def varied(question: Question, drop_share: float, rng: random.Random) -> Question:
    """The question with its options shuffled and, sometimes, some dropped. A right and a wrong one stay."""
    right, wrong = question.gold, [index for index in range(len(question.options)) if index not in question.gold]
    if rng.random() < drop_share:
        right, wrong = (rng.sample(side, rng.randint(1, len(side))) if side else [] for side in (right, wrong))
    order = rng.sample(right + wrong, len(right + wrong))
    answer = [place for place, index in enumerate(order) if index in right]
    return question.model_copy(update={"options": [question.options[index] for index in order], "answer": answer})


def taught_wordings(program: Program, steps: Sequence[str]) -> dict[str, list[int]]:
    """The wording to teach each of `steps` whose settings choose none."""
    return {
        step.name: [step.taught_wording]
        for step in program.steps
        if step.name in steps and not program.settings.steps.get(step.name, StepSettings()).wordings
    }


class _Tutor:
    """Stands in for a step's predictor: gives the gold verdicts and, with a `notebook`, notes what was asked."""

    def __init__(self, predict: StepPredict, question: Question, notebook: list[Lesson] | None) -> None:
        self._predict, self._notebook = predict, notebook
        self._right = {question.options[index] for index in question.gold}

    def ask(self, draw: Draw, lm: dspy.BaseLM, **inputs: Any) -> dspy.Prediction:
        right = [option in self._right for option in inputs["options"]]
        if self._notebook is not None:
            adapter = LessonAdapter(draw, self._predict.stock_instructions)
            self._notebook += adapter.lessons(lm, self._predict, inputs, right)
        return dspy.Prediction(verdicts=[Verdict(right=each) for each in right], reason="")


def lessons_for(program: Program, steps: Sequence[str], questions: Sequence[Question]) -> list[list[Lesson]]:
    """Each question's lessons on its first path. It has none if it is too long or a frozen step is unparsed."""
    settings = program.with_settings(paths=1).resolved_settings(local=True)
    scored = settings.reasoning == "scored"

    def learn(question: Question) -> list[Lesson]:
        pupil, notebook = program.deepcopy(), list[Lesson]()
        for step in pupil.steps:
            # A scored prompt does not depend on the steps before it, so the frozen ones need not run.
            if scored or step.name in steps:
                tutor: Any = _Tutor(step.predict, question, notebook if step.name in steps else None)
                step.predict = tutor
        try:
            with dspy.context(disable_history=True, trace=None):
                list(pupil.walk(Walk(question, 0, scored, settings)))
        except QuestionError:
            return []
        return notebook

    return list(stream(learn, questions, questions_at_once(current_lm())))
