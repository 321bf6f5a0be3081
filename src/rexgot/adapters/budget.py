"""Keeping a prompt about a dialogue within a model's input budget."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import dspy

from rexgot.dialogue import turns_near
from rexgot.errors import QuestionError
from rexgot.lm import usage
from rexgot.lm.adapter import Fields, fitting_demos
from rexgot.lm.model import fits, input_budget

# Less of a turn than this says nothing.
_SHORTEST_PART = 80


def within_budget(
    lm: dspy.BaseLM, render: Callable[[list[Any], Fields], str], demos: list[Any], inputs: Fields
) -> tuple[list[Any], Fields]:
    """The demonstrations and inputs that fit. Demonstrations go first, then the turns furthest from the target."""
    if (shown := fitting_demos(lm, lambda some: render(some, inputs), demos)) is not None:
        return shown, inputs
    return [], _fewer_turns(lm, lambda turns: fits(lm, render([], inputs | {"dialogue": turns})), inputs)


def _fewer_turns(lm: dspy.BaseLM, fit: Callable[[list[str]], bool], inputs: Fields) -> Fields:
    """The whole turns nearest the target, and what fits of the next ones."""
    dialogue, target = inputs["dialogue"], inputs["target"]
    radius = bisect_left(range(len(dialogue)), True, key=lambda radius: not fit(turns_near(dialogue, target, radius)))
    whole, wider = (turns_near(dialogue, target, each) for each in (radius - 1, radius))

    def clip(length: int) -> list[str]:
        return [turn if turn in whole else _clipped(turn, target, length) for turn in wider]

    length = bisect_left(range(max(map(len, wider))), True, key=lambda length: not fit(clip(length))) - 1
    if length >= _SHORTEST_PART:
        usage.warn(f"a long turn was cut to {length} characters, with {len(wider)} of {len(dialogue)} turns kept")
        return inputs | {"dialogue": clip(length)}
    if not whole:
        raise QuestionError(
            f"the target, question and options leave no room for the dialogue in {input_budget(lm)} tokens; "
            "raise max_input_tokens"
        )
    usage.warn(f"the dialogue was cut to the {len(whole)} of its {len(dialogue)} turns nearest the target")
    return inputs | {"dialogue": whole}


def _clipped(turn: str, target: str, length: int) -> str:
    """The part around the target or, without that, the two ends."""
    if len(turn) <= length:
        return turn
    if target and target in turn:
        start = max(0, turn.index(target) - max(0, length - len(target)) // 2)
        return turn[start : start + length]
    return f"{turn[: length // 2]} ... {turn[len(turn) - length // 2 :]}"
