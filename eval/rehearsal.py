"""Running a program with given verdicts in place of a model's, to learn what it would ask."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import dspy

from rexgot.adapters.forms import Form, options_in
from rexgot.programs.program import Program
from rexgot.question import Question

# How far each further wrong option of a list is taken to fall in log-probability, which decides what step I keeps.
_FALL = 1.5


@dataclass(frozen=True)
class Call:
    """What a predictor was asked, and the verdicts that it was made to give. `step` is None outside our steps."""

    step: str | None
    adapter: Any
    lm: dspy.BaseLM
    config: dict[str, Any]
    signature: type[dspy.Signature]
    demos: list[Any]
    inputs: dict[str, Any]
    right: Sequence[bool]


class _Prompter(dspy.Adapter):
    """Notes a call, and answers it."""

    def __init__(self, step: str | None, form: Form | None, right: Collection[str], reason: str, calls: list[Call]):
        super().__init__()
        self.adapter = dspy.settings.adapter
        self.step, self.form, self.right, self.reason, self.calls = step, form, right, reason, calls

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: dict[str, Any], signature: Any, demos: list[Any], inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        outputs = {
            name: _sample_value(field.annotation, self.reason) for name, field in signature.output_fields.items()
        }
        right = []
        if self.form:
            options = [inputs["option"]] if self.form.kind == "yes/no" else options_in(inputs)
            right = [option in self.right for option in options]
            outputs |= {self.form.field: self.form.as_output(options, right)}
            outputs |= {"log_odds": [1.0 if each else -1.0 for each in right]}
            if self.form.kind != "yes/no":
                outputs |= {
                    "list_logprobs": [
                        0.0 if each else -_FALL * right[: at + 1].count(False) for at, each in enumerate(right)
                    ]
                }
        self.calls.append(Call(self.step, self.adapter, lm, lm_kwargs, signature, demos, inputs, right))
        return [outputs]


def rehearse(program: Program, question: Question, reason: str = "", live: Collection[str] = ()) -> list[Call]:
    """The calls that `program` makes if each gives the gold verdicts and `reason`. The `live` steps really run."""
    program, calls = program.deepcopy(), list[Call]()
    right = {question.options[index] for index in question.gold}
    steps = {id(step.predictor): step for step in program.steps}
    for predictor in program.predictors():
        step = steps.get(id(predictor))
        if step is None or step.name not in live:

            def forward(_own: Any = predictor, _step: Any = step, **inputs: Any) -> dspy.Prediction:
                with dspy.context(adapter=_Prompter(_step and _step.name, _step and _step.form, right, reason, calls)):
                    return type(_own).forward(_own, **inputs)

            predictor.forward = forward
    with dspy.context(disable_history=True, trace=None):
        program(**question.inputs())
    return calls


def _sample_value(annotation: Any, text: str) -> Any:
    if get_origin(annotation) is Literal:
        return get_args(annotation)[0]
    return {bool: True, int: 0, float: 0.0, list: [], dict: {}}.get(get_origin(annotation) or annotation, text)
