"""Explaining a scored decision by the turns that support it."""

import dspy

from rexgot.dialogue import one_line
from rexgot.lm.backends import backend_of
from rexgot.programs.asking.forms import Form
from rexgot.programs.asking.profile import shipped
from rexgot.programs.decision.rule import sigmoid
from rexgot.programs.graph import Graph, Support
from rexgot.programs.paths import PathContext
from rexgot.programs.reasoning import reasoning_for
from rexgot.programs.step_call import StepCall
from rexgot.question import Question
from rexgot.signatures import ClassifyOption
from rexgot.threads import fan_out

_MOST_SHOWN = 3
# A further turn is shown only if it is nearly as good as the best.
_SHARE_OF_BEST = 0.8


def explained(question: Question, graph: Graph, lm: dspy.BaseLM) -> Graph:
    """Asks, of each turn alone in the window that decided, whether a selected option follows from it.

    The predictor is no part of a program, so optimizers and fine-tuning leave it alone.
    """
    predict, form = dspy.Predict(ClassifyOption, temperature=0.0), Form("right", "yes/no")
    reasoning = reasoning_for(shipped().of(backend_of(lm).profile_keys), "classify", "scored")

    def read(option: str, turn: int) -> Support:
        alone = Question(dialogue=[question.dialogue[turn]], question=question.question, options=[option])
        judgements = StepCall("classify", predict, predict, form, lm, reasoning, alone, {}, PathContext()).read([0])
        return Support(turn=turn, probability=sigmoid(judgements[0][0].evidence))

    def best(index: int) -> list[Support]:
        nodes = (step.nodes[index] for path in graph.paths for step in path.steps if len(step.nodes) > index)
        span = next((node.turns for node in nodes if node and node.turns), (0, len(question.dialogue)))
        turns = [turn for turn in range(*span) if question.dialogue[turn].strip()]
        found = fan_out(lambda turn: read(question.options[index], turn), turns)
        ranked = sorted(found, key=lambda each: -each.probability)
        return [each for each in ranked[:_MOST_SHOWN] if each.probability > _SHARE_OF_BEST * ranked[0].probability]

    support = [best(index) if index in graph.answer else [] for index in range(len(question.options))]
    texts = ["\n".join(describe_support(question, each) for each in own) for own in support]
    return graph.model_copy(update={"support": support, "explanations": texts})


def describe_support(question: Question, support: Support) -> str:
    return f"turn {support.turn + 1} ({support.probability:.2f}): {one_line(question.dialogue[support.turn])}"
