"""Chain of thought: think step by step, then answer."""

from rexgot.programs.baselines.single_step import SingleStep
from rexgot.programs.prompting.phrases import CONTEXT, OPTIONS, REASON_THEN_LETTERS
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.step import Step
from rexgot.signatures import AnswerStepByStep

_THINK = CONTEXT + OPTIONS + "Which options are correct, and why? Let's think step by step."


class _Think(Step):
    name = "think"
    signature = AnswerStepByStep
    wordings = Wordings(
        scored=(Wording(_THINK, thinking=_THINK, lead="{rationale} So the final answer is"),),
        written=Wording(_THINK + " There may be several. " + REASON_THEN_LETTERS),
    )


class ChainOfThought(SingleStep):
    name = "cot"
    step_type = _Think
