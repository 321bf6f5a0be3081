"""Keeping a prompt about a dialogue within a model's input budget."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import dspy

from rexgot.dialogue import turns_near
from rexgot.errors import QuestionError
from rexgot.lm import usage
from rexgot.lm.model import fits, input_budget

Fields = dict[str, Any]


def within_budget(
    lm: dspy.BaseLM, render: Callable[[list[Any], Fields], str], demos: list[Any], inputs: Fields
) -> tuple[list[Any], Fields]:
    """The demonstrations and inputs that fit. Demonstrations go first, then the turns furthest from the target."""
    for shown in range(len(demos), -1, -1):
        if fits(lm, render(demos[:shown], inputs)):
            return demos[:shown], inputs
        if shown:
            usage.warn(f"demonstrations were left out to fit {input_budget(lm)} tokens")
    dialogue = inputs["dialogue"]

    def cut(radius: int) -> Fields:
        return inputs | {"dialogue": turns_near(dialogue, inputs["target"], radius)}

    radii = range(-1, len(dialogue))
    fitting = bisect_left(radii, True, key=lambda radius: not fits(lm, render([], cut(radius))))
    if not fitting:
        raise QuestionError(
            f"the target, question and options alone exceed {input_budget(lm)} tokens; raise max_input_tokens"
        )
    inputs = cut(radii[fitting - 1])
    usage.warn(f"the dialogue was cut to the {len(inputs['dialogue'])} of its {len(dialogue)} turns nearest the target")
    return [], inputs
