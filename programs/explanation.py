"""Explaining a scored decision by the turns that support it."""

import dspy

from rexgot.dialogue import one_line
from rexgot.programs.asking.call import PathContext
from rexgot.programs.asking.requests import gather_evidence
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.decision.rule import sigmoid
from rexgot.programs.graph import Graph, Support
from rexgot.programs.settings import Settings
from rexgot.programs.step import Step
from rexgot.question import Question
from rexgot.signatures import ClassifyOption
from rexgot.threads import fan_out

_MOST_SHOWN = 3
# A further turn is shown only if it is nearly as good as the best.
_SHARE_OF_BEST = 0.8


def explained(question: Question, graph: Graph, lm: dspy.BaseLM) -> Graph:
    """Asks, of each turn alone in the window that decided, whether a selected option follows from it.

    The step is no part of a program, so optimizers and fine-tuning leave it alone.
    """
    step = Step("classify", ClassifyOption)
    step.predict.update_config(temperature=0.0)
    step.set_lm(lm)
    path = PathContext(Settings(reasoning="scored"))

    def read(option: str, turn: int) -> Support:
        alone = Question(dialogue=[question.dialogue[turn]], question=question.question, options=[option])
        evidence = gather_evidence(step.call(alone, {}, path), [0])
        return Support(turn=turn, probability=sigmoid(evidence[0][0].score))

    def best(index: int) -> list[Support]:
        nodes = (step.nodes[index] for path in graph.paths for step in path.steps if len(step.nodes) > index)
        span = next((node.turns for node in nodes if node and node.turns), (0, len(question.dialogue)))
        turns = [turn for turn in range(*span) if question.dialogue[turn].strip()]
        found = fan_out(lambda turn: read(question.options[index], turn), turns)
        ranked = sorted(found, key=lambda each: -each.probability)
        return [each for each in ranked[:_MOST_SHOWN] if each.probability > _SHARE_OF_BEST * ranked[0].probability]

    explained_options = set(graph.answer).intersection(CatchAlls.of(question.options).ordinary)
    support = [best(index) if index in explained_options else [] for index in range(len(question.options))]
    texts = ["\n".join(describe_support(question, each) for each in own) for own in support]
    return graph.model_copy(update={"support": support, "explanations": texts})


def describe_support(question: Question, support: Support) -> str:
    return f"turn {support.turn + 1} ({support.probability:.2f}): {one_line(question.dialogue[support.turn])}"
