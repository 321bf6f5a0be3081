"""Bootstrapping demonstrations from traces."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dspy

from rexgot.errors import QuestionError
from rexgot.lm.model import questions_at_once
from rexgot.programs.few_shot import length
from rexgot.programs.program import Program
from rexgot.question import Question, digest
from rexgot.threads import stream

Demo = dict[str, Any]

_MOST_QUESTIONS = 32
_MOST_PER_STEP = 6


def bootstrap(program: Program, questions: Sequence[Question], lm: dspy.BaseLM) -> dict[str, list[Demo]]:
    """For each step, its shortest calls whose own verdicts match the gold labels, whatever the final answer was."""
    # Steps reorder the options, so a verdict is matched to its label by text, which must then be unique.
    usable = [question for question in questions if len(set(question.options)) == len(question.options)]
    found: dict[str, list[Demo]] = {step.name: [] for step in program.steps}
    with dspy.context(lm=lm):
        shortest = sorted(usable, key=length)[:_MOST_QUESTIONS]
        for demos in stream(lambda question: _agreeing_calls(program, question), shortest, questions_at_once(lm)):
            for name, demo in demos.items():
                found[name].append(demo)
    return {name: demos[:_MOST_PER_STEP] for name, demos in found.items()}


def _agreeing_calls(program: Program, question: Question) -> dict[str, Demo]:
    trace: list[Any] = []
    with dspy.context(trace=trace, disable_history=True), suppress(QuestionError):
        program(**question.inputs())
    right = {question.options[index] for index in question.gold}
    demos = {}
    for step in program.steps:
        agreeing = [
            {**inputs, "verdicts": [verdict.model_dump() for verdict in reply.verdicts], "reason": reply.reason}
            for predictor, inputs, reply in trace
            if predictor is step.predict
            and len(inputs["options"]) == len(question.options)
            and [verdict.right for verdict in reply.verdicts] == [option in right for option in inputs["options"]]
            and not any(verdict.cut for verdict in reply.verdicts)
        ]
        if agreeing:
            # Paths run concurrently, so the order of the trace must not decide.
            demos[step.name] = min(agreeing, key=digest)
    return demos
