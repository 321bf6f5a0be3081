"""Demonstrations in the fields of a step's signature."""

from collections.abc import Mapping, Sequence
from typing import Any

import dspy

from rexgot.programs.asking.forms import Form
from rexgot.programs.decision.wording import letter_vectors
from rexgot.question import INPUT_FIELDS, Question


def most_demos(program: dspy.Module) -> int:
    return max((len(predictor.demos) for predictor in program.predictors()), default=0)


def nearest(demos: Sequence[Any], question: Question, count: int) -> list[Any]:
    """The demonstrations on other dialogues that share most letters with the question's, the nearest last."""
    others = [demo for demo in demos if count and demo["dialogue"] != question.dialogue]
    if not others:
        return []
    vectors = letter_vectors([" ".join(each) for each in (question.dialogue, *(demo["dialogue"] for demo in others))])
    return [others[place] for place in (vectors[1:] @ vectors[0]).argsort(kind="stable")[-count:]]


def step_demos(predictor: dspy.Predict, shown: Sequence[Any], form: Form) -> list[dict[str, Any]]:
    """A traced call stays as it is. A labelled question becomes the call that would have answered it rightly."""
    defaults: dict[str, Any] = {name: [] for name in ("exclusions", "analysis") if name in predictor.signature.fields}
    demos = (_converted({"target": "", **demo}, form, place) for place, demo in enumerate(shown))
    return [defaults | demo for demo in demos if demo and form.field in demo]


def _converted(demo: Mapping[str, Any], form: Form, place: int) -> dict[str, Any] | None:
    options = demo.get("options")
    if isinstance(options, Mapping) or (form.field in demo and form.field != "answer"):
        return dict(demo)
    if any(demo.get(name) is None for name in (*INPUT_FIELDS, "answer")) or not options:
        return None
    right = [index in demo["answer"] for index in range(len(options))]
    fields = {name: value for name, value in demo.items() if name not in ("answer", "id") and value is not None}
    if form.kind == "yes/no":
        # Alternate, so that the examples do not all say yes.
        index = right.index(place % 2 == 0) if (place % 2 == 0) in right else 0
        fields["option"], right = options[index], [right[index]]
    return fields | {"options": form.as_input(options), form.field: form.as_output(options, right)}
