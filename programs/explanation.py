"""Explaining a scored decision by the turns that support it."""

import dspy

from rexgot.decision.evidence import sigmoid
from rexgot.dialogue import one_line, target_turn
from rexgot.lm import usage
from rexgot.lm.model import is_local
from rexgot.programs.graph import Graph, Support
from rexgot.programs.reasoning import ScoredVersion1
from rexgot.programs.templates import FOLLOWS
from rexgot.question import Question
from rexgot.signatures import ClassifyOption
from rexgot.threads import fan_out

_MOST_READ = 60
_MOST_SHOWN = 3
# A further turn is shown only if it is nearly as good as the best.
_SHARE_OF_BEST = 0.8


def explained(question: Question, graph: Graph, lm: dspy.BaseLM) -> Graph:
    """Asks, of each turn alone, whether a selected option follows from it.

    The predictor is no part of a program, so optimizers and fine-tuning leave it alone.
    """
    predict, turns = dspy.Predict(ClassifyOption, temperature=0.0), _turns_to_read(question)

    def read(option: str, turn: int) -> Support:
        reply = predict(dialogue=[question.dialogue[turn]], target="", question=question.question, option=option)
        log_odds = reply.get("log_odds")
        return Support(turn=turn, probability=sigmoid(log_odds[0]) if log_odds else float(reply.right))

    def best(option: str) -> list[Support]:
        ranked = sorted(fan_out(lambda turn: read(option, turn), turns), key=lambda each: -each.probability)
        return [each for each in ranked[:_MOST_SHOWN] if each.probability > _SHARE_OF_BEST * ranked[0].probability]

    with dspy.context(lm=lm, adapter=ScoredVersion1(is_local(lm)).adapter(FOLLOWS, ClassifyOption.instructions, ())):
        support = [best(option) if index in graph.answer else [] for index, option in enumerate(question.options)]
    texts = ["\n".join(describe_support(question, each) for each in own) for own in support]
    return graph.model_copy(update={"support": support, "explanations": texts})


def describe_support(question: Question, support: Support) -> str:
    return f"turn {support.turn + 1} ({support.probability:.2f}): {one_line(question.dialogue[support.turn])}"


def _turns_to_read(question: Question) -> list[int]:
    turns = [index for index, turn in enumerate(question.dialogue) if turn.strip()]
    if len(turns) <= _MOST_READ:
        return turns
    usage.warn(f"only the {_MOST_READ} turns nearest the target were read for support")
    centre = target_turn(question.dialogue, question.target)
    return sorted(sorted(turns, key=lambda index: abs(index - (turns[-1] if centre is None else centre)))[:_MOST_READ])
