"""Bootstrapping demonstrations from traces."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import dspy
from dspy.predict.predict import serialize_object
from dspy.utils.exceptions import AdapterParseError

from rexgot.errors import QuestionError
from rexgot.lm.model import questions_at_once
from rexgot.optimize.reasoned import reasoned_demonstrations
from rexgot.programs.asking.demonstrations import Demo as Demo
from rexgot.programs.asking.forms import Form, options_in, verdict_inputs
from rexgot.programs.program import Program
from rexgot.programs.shots import length
from rexgot.question import Question, digest
from rexgot.threads import stream

_MOST_QUESTIONS = 32
_MOST_PER_PREDICTOR = 6


def predictors_by_name(program: Program) -> dict[str, dspy.Predict]:
    """A step's predictor goes by the step's name, and any other by its attribute path."""
    names = [step.name for step in program.steps]
    steps = {id(step.predictor): step.name for step in program.steps if names.count(step.name) == 1}
    return {steps.get(id(predictor), path): predictor for path, predictor in program.named_predictors()}


def bootstrap(
    program: Program, questions: Sequence[Question], teacher: dspy.BaseLM | None = None
) -> dict[str, list[Demo]]:
    """For each predictor, its shortest calls that agree with the gold labels.

    A step's call agrees option by option, whatever the final answer was. Any other needs a right final answer.
    A chat model that writes reasons is told the answer where it errs, so its steps get a call from every question.
    """
    if teacher:
        program = program.with_settings(weights=None)
        program.set_lm(teacher)
    # Steps reorder the options, so a verdict is matched to its label by text, which must then be unique.
    usable = [question for question in questions if len(set(question.options)) == len(question.options)]
    shortest = sorted(usable, key=length)[:_MOST_QUESTIONS]
    reasoned = reasoned_demonstrations(program, shortest[:_MOST_PER_PREDICTOR])
    step_names = {id(step.predictor): step.name for step in program.steps if step.name in reasoned}
    predictors = predictors_by_name(program)
    others = {name: each for name, each in predictors.items() if id(each) not in step_names}
    traced = _traced(program, others, shortest) if others else {}
    return {
        name: traced[name] if name in others else reasoned[step_names[id(each)]] for name, each in predictors.items()
    }


def _traced(
    program: Program, predictors: Mapping[str, dspy.Predict], questions: Sequence[Question]
) -> dict[str, list[Demo]]:
    def calls_on(numbered: tuple[int, Question]) -> dict[str, Demo]:
        place, question = numbered
        return _agreeing_calls(program, predictors, question, say_yes=place % 2 == 0)

    found: dict[str, list[Demo]] = {name: [] for name in predictors}
    for demos in stream(calls_on, enumerate(questions), questions_at_once(program.main_lm())):
        for name, demo in demos.items():
            found[name].append(demo)
    return {name: demos[:_MOST_PER_PREDICTOR] for name, demos in found.items()}


def _agreeing_calls(
    program: Program, predictors: Mapping[str, dspy.Predict], question: Question, say_yes: bool
) -> dict[str, Demo]:
    """`say_yes` alternates, so that the demonstrations of a yes-or-no step do not all say the same."""
    trace: list[Any] = []
    solved = False
    with dspy.context(trace=trace, disable_history=True), suppress(QuestionError, AdapterParseError):
        solved = getattr(program(**question.inputs()), "answer", None) == question.gold
    forms = {id(step.predictor): step.form for step in program.steps}
    demos = {}
    for name, predictor in predictors.items():
        calls = _calls_of(predictor, trace)
        if form := forms.get(id(predictor)):
            parts = (_agreeing_part(form, verdict_inputs(predictor.signature), call, question) for call in calls)
            agreeing = [part for part in parts if part]
        else:
            agreeing = calls if solved else []
        if agreeing:
            demos[name] = _preferred(agreeing, form, say_yes)
    return demos


def _calls_of(predictor: dspy.Predict, trace: Sequence[Any]) -> list[Demo]:
    """The inputs and outputs of each call whose reason was not cut off."""
    whole = [{**inputs, **reply} for called, inputs, reply in trace if called is predictor and not reply.get("cut")]
    fields = predictor.signature.fields
    return [serialize_object({name: value for name, value in call.items() if name in fields}) for call in whole]


def _preferred(calls: Sequence[Demo], form: Form | None, say_yes: bool) -> Demo:
    if form and form.per_option:
        calls = [call for call in calls if call[form.field] == say_yes] or calls
    # Paths run concurrently, so the order of the trace must not decide.
    return min(calls, key=lambda call: digest(repr(call)))


def _agreeing_part(form: Form, earlier_steps: Sequence[str], call: Demo, question: Question) -> Demo | None:
    """The call if it agrees on every option. A list is otherwise cut down to those that it judged rightly."""
    options = [call["option"]] if form.per_option else options_in(call)
    said = form.lettered_as(call).verdicts(call[form.field], options)
    right = {question.options[index] for index in question.gold}
    kept = [index for index, option in enumerate(options) if said and said[index] == (option in right)]
    if len(kept) == len(options):
        return call
    texts = [options[index] for index in kept]
    if len(kept) < 2 or not right.intersection(texts):
        return None
    part = _with_verdicts_on(call, earlier_steps, kept)
    part["options"] = form.as_input(texts)
    part[form.field] = form.as_output(texts, [text in right for text in texts])
    return part


def _with_verdicts_on(call: Demo, earlier_steps: Sequence[str], kept: Sequence[int]) -> Demo:
    """The call's reason goes too, since it was about the whole list."""
    part = {name: value for name, value in call.items() if name not in ("reason", "reasoning")}
    return part | {name: [call[name][index] for index in kept] for name in earlier_steps if call.get(name)}
