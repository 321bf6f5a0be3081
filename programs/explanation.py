"""Reasons written after a scored decision."""

from collections.abc import Sequence

import dspy

from rexgot.lm.model import is_local
from rexgot.programs.reasoning import Written
from rexgot.programs.templates import EXPLAIN
from rexgot.question import Question
from rexgot.signatures import ExplainOption
from rexgot.threads import fan_out


def explain_answer(question: Question, answer: Sequence[int], lm: dspy.BaseLM) -> list[str]:
    """One reason per option. The predictor is no part of a program, so optimizers and fine-tuning leave it alone."""
    predict = dspy.Predict(ExplainOption, temperature=0.0)
    context = question.model_dump(include={"dialogue", "target", "question"})

    def explain(index: int) -> str:
        reply = predict(**context, option=question.options[index], right=index in answer)
        return str(reply.reason) + " [cut]" * bool(reply.get("cut"))

    with dspy.context(lm=lm, adapter=Written(is_local(lm)).adapter(EXPLAIN, ExplainOption.instructions, ())):
        return fan_out(explain, range(len(question.options)))
