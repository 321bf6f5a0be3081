"""Reasons written after a scored decision."""

from collections.abc import Sequence

from rexgot.lm.model import current_lm
from rexgot.programs.prompting.adapter import Draw, StepPredict
from rexgot.programs.prompting.wording import Wording
from rexgot.question import Question
from rexgot.signatures import ExplainOption
from rexgot.threads import fan_out

_WORDING = Wording(
    'Premise: "{dialogue}"\nQuestion: {question_on_target}\nHypothesis: "{option}"\n'
    "Is the hypothesis plausible? The answer is {verdict}.\nExplain why in one sentence:",
    max_tokens=64,
)


def explain_answer(question: Question, answer: Sequence[int]) -> list[str]:
    """One reason per option. The predictor is no part of a program, so optimizers and fine-tuning leave it alone."""
    predict, draw = StepPredict(ExplainOption), Draw(_WORDING, scored=False, temperature=0, seed=0)

    def explain(index: int) -> str:
        inputs = question.inputs() | {"option": question.options[index], "right": index in answer}
        return str(predict.ask(draw, current_lm(), **inputs).reason)

    return fan_out(explain, range(len(question.options)))
