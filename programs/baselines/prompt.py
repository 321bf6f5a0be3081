"""Prompt: one call that asks which options are right."""

from rexgot.programs.baselines.single_step import SingleStep
from rexgot.programs.prompting.phrases import BEST_ANSWER, CONTEXT, OPTIONS
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.step import Step
from rexgot.signatures import AnswerDirectly


class _Answer(Step):
    name = "answer"
    signature = AnswerDirectly
    wordings = Wordings(
        scored=(BEST_ANSWER,),
        written=Wording(
            CONTEXT + OPTIONS + "Which options are correct? There may be several. Give their letters, or none."
        ),
    )


class Prompt(SingleStep):
    name = "prompt"
    step_type = _Answer
