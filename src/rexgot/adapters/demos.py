"""Demonstrations in the fields of a step's signature."""

from collections.abc import Mapping
from typing import Any

import dspy

from rexgot.adapters.forms import Form
from rexgot.question import INPUT_FIELDS


def step_demos(predictor: dspy.Predict, form: Form) -> list[dict[str, Any]]:
    """A traced call stays as it is. A labelled question becomes the call that would have answered it rightly."""
    defaults: dict[str, Any] = {name: [] for name in ("exclusions", "analysis") if name in predictor.signature.fields}
    demos = (_converted({"target": "", **demo}, form, place) for place, demo in enumerate(predictor.demos))
    return [defaults | demo for demo in demos if demo]


def _converted(demo: Mapping[str, Any], form: Form, place: int) -> dict[str, Any] | None:
    options = demo.get("options")
    if isinstance(options, Mapping) or (form.field in demo and form.field != "answer"):
        return dict(demo)
    if any(demo.get(name) is None for name in INPUT_FIELDS) or not options:
        return None
    # A demonstration of format version 1 may hold a step's verdict on every option.
    verdicts = demo.get("verdicts")
    if verdicts is None and demo.get("answer") is None:
        return None
    verdicts = verdicts or [{"right": index in demo["answer"]} for index in range(len(options))]
    fields = {name: value for name, value in demo.items() if name not in ("answer", "verdicts", "id")}
    fields["options"] = form.as_input(options)
    if form.kind == "yes/no":
        # Alternate, so that the examples do not all say yes.
        index = next((index for index, each in enumerate(verdicts) if each["right"] == (place % 2 == 0)), 0)
        fields |= {"option": options[index], "reason": verdicts[index].get("reason") or demo.get("reason") or None}
        verdicts = [verdicts[index]]
    fields[form.field] = form.as_output(options, [each["right"] for each in verdicts])
    return {name: value for name, value in fields.items() if value is not None}
