"""Running a program with given verdicts in place of a model's, to learn what it would ask."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import dspy

from rexgot.lm.adapter import DefaultAdapter, Fields, Signature, StandIn
from rexgot.programs.asking.forms import form_of, options_in
from rexgot.programs.program import Program
from rexgot.question import Question

# How far each further wrong option of a list is taken to fall in log-probability, which decides what step I keeps.
_FALL = 1.5
# The log-odds of a right option, and of a wrong one.
_RIGHT, _WRONG = 1.0, -3.0


@dataclass(frozen=True)
class Call:
    """What a predictor was asked, and the verdicts that it was made to give. `step` is None outside our steps."""

    step: str | None
    adapter: Any
    lm: dspy.BaseLM
    config: Fields
    signature: Signature
    demos: list[Any]
    inputs: Fields
    right: Sequence[bool]


@dataclass
class _Script:
    right: Collection[str]
    reason: str
    live: Collection[str]
    calls: list[Call]


class _Prompter(StandIn):
    """Notes a call, and answers it."""

    def __init__(self, script: _Script, replaced: dspy.Adapter, step: str | None = None) -> None:
        super().__init__()
        self.script, self.replaced, self.step = script, replaced, step

    def for_step(self, step: str, adapter: dspy.Adapter) -> dspy.Adapter:
        return adapter if step in self.script.live else _Prompter(self.script, adapter, step)

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> list[Fields]:
        script, right = self.script, []
        outputs = {
            name: _sample_value(each.annotation, script.reason) for name, each in signature.output_fields.items()
        }
        if self.step and (form := form_of(signature)):
            options = [inputs["option"]] if form.kind == "yes/no" else options_in(inputs)
            right = [option in script.right for option in options]
            outputs |= {
                form.field: form.as_output(options, right),
                "log_odds": [_RIGHT if each else _WRONG for each in right],
            }
            if form.kind != "yes/no" and not getattr(getattr(self.replaced, "template", None), "ending", ""):
                falls = (_FALL * right[: at + 1].count(False) * (not each) for at, each in enumerate(right))
                outputs["list_logprobs"] = [-fall for fall in falls]
        script.calls.append(Call(self.step, self.replaced, lm, lm_kwargs, signature, demos, inputs, right))
        return [outputs]


def rehearse(program: Program, question: Question, reason: str = "", live: Collection[str] = ()) -> list[Call]:
    """The calls that `program` makes if each gives the gold verdicts and `reason`. The `live` steps really run."""
    script = _Script({question.options[index] for index in question.gold}, reason, live, [])
    prompter = _Prompter(script, dspy.settings.adapter or DefaultAdapter())
    with dspy.context(adapter=prompter, disable_history=True, trace=None):
        program(**question.inputs())
    return script.calls


def _sample_value(annotation: Any, text: str) -> Any:
    if get_origin(annotation) is Literal:
        return get_args(annotation)[0]
    return {bool: True, int: 0, float: 0.0, list: [], dict: {}}.get(get_origin(annotation) or annotation, text)
