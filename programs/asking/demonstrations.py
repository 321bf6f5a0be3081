"""Demonstrations in the fields of a step's signature."""

from collections.abc import Mapping, Sequence
from typing import Any

import dspy

from rexgot.lm.adapter import Signature
from rexgot.programs.asking.forms import Form, option_to_show, verdict_inputs
from rexgot.programs.decision.wording import letter_vectors
from rexgot.question import INPUT_FIELDS, Question


def most_demos(program: dspy.Module) -> int:
    return max((len(predictor.demos) for predictor in program.predictors()), default=0)


def nearest(demos: Sequence[Any], question: Question, count: int) -> list[Any]:
    """The demonstrations on other dialogues that share most letters with the question's, the nearest last."""
    others = [demo for demo in demos if demo["dialogue"] != question.dialogue]
    if not others or not count:
        return []
    dialogues = [question.dialogue, *(demo["dialogue"] for demo in others)]
    vectors = letter_vectors([" ".join(dialogue) for dialogue in dialogues])
    ranked = (vectors[1:] @ vectors[0]).argsort(kind="stable")
    return [others[place] for place in ranked[-count:]]


def step_demos(signature: Signature, shown: Sequence[Any], form: Form) -> list[dict[str, Any]]:
    """A traced call stays as it is. A labelled question becomes the call that would have answered it rightly."""
    defaults: dict[str, Any] = {name: [] for name in verdict_inputs(signature)}
    demos = []
    for place, demo in enumerate(shown):
        fields = {"target": "", **demo}
        call = fields if _is_traced(fields, form) else _as_call(fields, form, place)
        if form.field in call:
            demos.append(defaults | call)
    return demos


def _is_traced(demo: Mapping[str, Any], form: Form) -> bool:
    """A labelled question has its options as a list, and indexes under `answer`."""
    if isinstance(demo.get("options"), Mapping):
        return True
    if form.field != "answer":
        return form.field in demo
    answer = demo.get("answer")
    return isinstance(answer, bool) or any(isinstance(name, str) for name in answer or ())


def _as_call(demo: Mapping[str, Any], form: Form, place: int) -> dict[str, Any]:
    """Empty if the question lacks a field."""
    if any(demo.get(name) is None for name in (*INPUT_FIELDS, "answer")) or not demo["options"]:
        return {}
    options = demo["options"]
    right = [index in demo["answer"] for index in range(len(options))]
    fields = {name: value for name, value in demo.items() if name not in ("answer", "id") and value is not None}
    if form.per_option:
        index = option_to_show(right, place)
        fields["option"] = options[index]
        right = [right[index]]
    return fields | {"options": form.as_input(options), form.field: form.as_output(options, right)}
