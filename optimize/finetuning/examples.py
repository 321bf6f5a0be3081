"""From labelled questions to training examples, by running the program itself with the gold answers."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rexgot.adapters import replies
from rexgot.adapters.forms import form_of
from rexgot.adapters.scored import LogitsAdapter
from rexgot.errors import QuestionError
from rexgot.eval.rehearsal import Call, rehearse
from rexgot.lm.calls import text_of
from rexgot.lm.model import questions_at_once
from rexgot.programs.program import Program
from rexgot.programs.settings import StepSettings
from rexgot.question import Question
from rexgot.threads import stream


@dataclass(frozen=True)
class TrainingExample:
    """A prompt, and either the `reply` to write or the labels to score after `prefix`.

    `right` has one entry for a yes or no, and one per label for a list. `share` is the example's part of its step's
    loss, so that a step with a prompt per option does not outweigh the others.
    """

    prompt: str
    labels: Sequence[str] = ()
    prefix: str = ""
    right: Sequence[bool] = ()
    yes_no: bool = False
    reply: str = ""
    share: float = 1.0


def varied(question: Question, drop_share: float, rng: random.Random) -> Question:
    """The question with its options shuffled and, sometimes, some dropped. A right and a wrong one stay."""
    right, wrong = question.gold, [index for index in range(len(question.options)) if index not in question.gold]
    if rng.random() < drop_share:
        right, wrong = (rng.sample(side, rng.randint(1, len(side))) if side else [] for side in (right, wrong))
    order = rng.sample(right + wrong, len(right + wrong))
    answer = [place for place, index in enumerate(order) if index in right]
    return question.model_copy(update={"options": [question.options[index] for index in order], "answer": answer})


def taught_templates(program: Program, steps: Sequence[str]) -> dict[str, list[str]]:
    """The template to teach each of `steps` whose settings choose none."""
    return {
        step.name: [step.templates.taught]
        for step in program.steps
        if step.name in steps and not program.settings.steps.get(step.name, StepSettings()).templates
    }


def training_examples(
    program: Program, steps: Sequence[str], questions: Sequence[Question]
) -> list[list[TrainingExample]]:
    """Each question's examples on its first path. It has none if it is too long or a frozen step is unparsed."""
    program = program.with_settings(paths=1, select=None)
    program.origin = None
    for step in program.steps:
        # Step I then excludes nothing, so that the later steps are taught on the wrong options too.
        step.constants = None
    # A scored prompt does not depend on the steps before it, so the frozen ones need not run.
    live = [step.name for step in program.steps if step.name not in steps and program.reasoning().name == "written"]

    def examples(question: Question) -> list[TrainingExample]:
        try:
            calls = [call for call in rehearse(program, question, live=live) if call.step in steps]
            per_option = Counter(call.adapter.template.name for call in calls if "option" in call.inputs)
            found = [_example(call, 1 / max(1, per_option[call.adapter.template.name])) for call in calls]
        except QuestionError:
            return []
        # Options are asked concurrently, and their order must not change the weights.
        return sorted(found, key=lambda example: (example.prompt, example.prefix))

    return list(stream(examples, questions, questions_at_once(program.main_lm())))


def _example(call: Call, share: float) -> TrainingExample:
    adapter, asked = call.adapter, (call.signature, call.demos, call.inputs)
    prompt, form = text_of(adapter.prompt(call.lm, *asked)), form_of(call.signature)
    if not isinstance(adapter, LogitsAdapter):
        return TrainingExample(prompt, reply=adapter.reply(form, call.inputs, call.right), share=share)
    rationale = replies.reason_in(adapter.think(call.lm, call.config, *asked).text)
    prefix, yes_no = adapter.prefix(call.inputs.get("option", ""), rationale), "option" in call.inputs
    return TrainingExample(prompt, adapter.labels(call.signature), prefix, call.right, yes_no, share=share)
