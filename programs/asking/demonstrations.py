"""Demonstrations in the fields of a step's signature."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dspy

from rexgot.lm.adapter import Signature
from rexgot.programs.asking.forms import Form, option_to_show, verdict_inputs
from rexgot.programs.asking.lettering import as_lines, split_reasons
from rexgot.programs.decision.wording import letter_vectors
from rexgot.question import INPUT_FIELDS, Question

Demo = dict[str, Any]


def reasoning_steps(program: Any) -> list[Any]:
    """The steps whose demonstrations need more than labels, since their prompts show reasons or earlier verdicts."""

    def shows_more(step: Any) -> bool:
        asker = step.asker(program.settings.reasoning)
        has_reason = {"reason", "reasoning"} & step.signature.output_fields.keys()
        writes = asker.writes_first and asker.profile.demonstration_reason
        return bool(writes and (has_reason or verdict_inputs(step.signature)))

    return list(filter(shows_more, program.steps))


def showing(reasoned: Mapping[str, Sequence[Demo]]) -> AbstractContextManager[None]:
    """Inside, these demonstrations, by the step's name, replace the labelled questions that they came from."""
    return dspy.context(rexgot_reasoned=reasoned) if reasoned else nullcontext()


def with_reasons(step: str, demos: Sequence[Any]) -> Sequence[Any]:
    reasoned = {tuple(demo["dialogue"]): demo for demo in dspy.settings.get("rexgot_reasoned", {}).get(step, ())}
    return [reasoned.get(tuple(demo.get("dialogue", ())), demo) for demo in demos] if reasoned else demos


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


def step_demos(signature: Signature, shown: Sequence[Any], form: Form, by_letter: bool = False) -> list[Demo]:
    """A traced call stays as it is. A labelled question becomes the call that would have answered it rightly.

    A yes-or-no step may have been traced on one option, and now judge several, or the other way round.
    """
    defaults: Demo = {name: [] for name in verdict_inputs(signature)}
    demos = []
    for place, demo in enumerate(shown):
        call = {"target": "", **demo}
        if not is_traced(call, form):
            call = _as_call(call, form, place)
        elif form.per_option and "option" not in call and "answer" in call:
            call = _about_one_option(call, form, place)
        elif by_letter and not form.per_option and "option" in call and "right" in call:
            call = _as_list_of_one(call, form)
        if form.field in call:
            demos.append(defaults | call)
    return demos


def is_traced(demo: Mapping[str, Any], form: Form) -> bool:
    """A labelled question has its options as a list, and indexes under `answer`."""
    if isinstance(demo.get("options"), Mapping):
        return True
    if form.field != "answer":
        return form.field in demo
    answer = demo.get("answer")
    return isinstance(answer, bool) or any(isinstance(name, str) for name in answer or ())


def _about_one_option(call: Demo, form: Form, place: int) -> Demo:
    letters = list(call["options"])
    letter = letters[option_to_show([each in call["answer"] for each in letters], place)]
    reasons = split_reasons(call.get("reason") or "", letters)
    reason = reasons.by_letter.get(letter, reasons.shared)
    return call | {"option": call["options"][letter], "reason": reason, form.field: letter in call["answer"]}


def _as_list_of_one(call: Demo, form: Form) -> Demo:
    """The earlier verdicts go, since they are about the whole list."""
    letter = next(letter for letter, text in call["options"].items() if text == call["option"])
    kept = {name: value for name, value in call.items() if name not in ("exclusions", "analysis")}
    reason = as_lines({letter: call.get("reason") or ""})
    return kept | {"options": {letter: call["option"]}, "reason": reason, form.field: [letter] if call["right"] else []}


def _as_call(demo: Mapping[str, Any], form: Form, place: int) -> Demo:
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
