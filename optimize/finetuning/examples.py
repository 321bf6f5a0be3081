"""From labelled questions to training examples, by running the program itself with the gold answers."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rexgot.adapters import replies
from rexgot.adapters.forms import form_of, options_in
from rexgot.adapters.scored import LogitsAdapter
from rexgot.errors import QuestionError
from rexgot.eval.rehearsal import Call, rehearse
from rexgot.lm.calls import text_of
from rexgot.lm.model import questions_at_once
from rexgot.programs.program import Program
from rexgot.programs.settings import StepSettings
from rexgot.question import Question, digest
from rexgot.threads import stream

SoftLabels = Mapping[str, Mapping[str, float]]
"""A teacher's probability of each option, by its text, under each question's `asked_key`."""

_MOST_WRONG = 3


@dataclass(frozen=True)
class TrainingExample:
    """A prompt, and either the `reply` to write or the labels to score after `prefix`.

    `right` has one probability for a yes or no, and one per option for a list. With an `anchor_lift`, the last label is
    the anchor. `share` is the example's part of its step's loss, so that a step with a prompt per option does not
    outweigh the others.
    """

    prompt: str
    labels: Sequence[str] = ()
    prefix: str = ""
    right: Sequence[float] = ()
    yes_no: bool = False
    reply: str = ""
    share: float = 1.0
    anchor_lift: float | None = None


def asked_key(question: Question) -> str:
    """Stays the same when options are shuffled or dropped."""
    return digest([question.dialogue, question.target, question.question])


def varied(question: Question, drop_share: float, rng: random.Random) -> Question:
    """The question with its options shuffled and, sometimes, some dropped. A right and a wrong one stay."""
    right, wrong = question.gold, [index for index in range(len(question.options)) if index not in question.gold]
    if rng.random() < drop_share:
        right, wrong = (rng.sample(side, rng.randint(1, len(side))) if side else [] for side in (right, wrong))
    order = rng.sample(right + wrong, len(right + wrong))
    answer = [place for place, index in enumerate(order) if index in right]
    return question.model_copy(update={"options": [question.options[index] for index in order], "answer": answer})


def has_fixed_order(program: Program, steps: Sequence[str], questions: Sequence[Question]) -> bool:
    """Whether the first step is trained, and always reads one same list. Unshuffled, that is far easier to learn."""
    first, lists = program.steps[0], {tuple(question.options) for question in questions}
    reads_a_list = first.name in steps and first.templates.named(first.templates.taught).anchor
    one_list = len(lists) == 1 and program.constants and len(lists.pop()) <= program.constants.longest_list
    return bool(reads_a_list and one_list and program.reasoning().name == "scored")


def taught_templates(program: Program, steps: Sequence[str]) -> dict[str, list[str]]:
    """The template to teach each of `steps` whose settings choose none."""
    return {
        step.name: [step.templates.taught]
        for step in program.steps
        if step.name in steps and not program.settings.steps.get(step.name, StepSettings()).templates
    }


def training_examples(
    program: Program, steps: Sequence[str], questions: Sequence[Question], soft: SoftLabels | None = None
) -> list[list[TrainingExample]]:
    """Each question's examples on its first path. It has none if it is too long or a frozen step is unparsed."""
    program = program.with_settings(paths=1, select=None)
    program.origin = None
    for step in program.steps:
        # Step I then excludes nothing, so that the later steps are taught on the wrong options too.
        step.constants = step.constants and step.constants.keeping_all()
    # A scored prompt does not depend on the steps before it, so the frozen ones need not run.
    live = [step.name for step in program.steps if step.name not in steps and program.reasoning().name == "written"]

    def examples(question: Question) -> list[TrainingExample]:
        try:
            calls = [call for call in rehearse(program, question, live=live) if call.step in steps]
            calls = _fewer_wrong(calls, question) if program.constants else calls
            own = soft[asked_key(question)] if soft else {}
            per_option = Counter(call.adapter.template.name for call in calls if "option" in call.inputs)
            found = [_example(call, 1 / max(1, per_option[call.adapter.template.name]), own) for call in calls]
        except QuestionError:
            return []
        # Options are asked concurrently, and their order must not change the weights.
        return sorted(found, key=lambda example: (example.prompt, example.prefix))

    return list(stream(examples, questions, questions_at_once(program.main_lm())))


def _fewer_wrong(calls: Sequence[Call], question: Question) -> list[Call]:
    """Of many options asked one by one, keeps the right ones and a few wrong ones, as step I would."""
    wrong = [option for index, option in enumerate(question.options) if index not in question.gold]
    left_out = wrong[_MOST_WRONG:] if any("exclusions" in call.inputs for call in calls) else []
    return [call for call in calls if call.inputs.get("option") not in left_out]


def _example(call: Call, share: float, soft: Mapping[str, float]) -> TrainingExample:
    adapter, asked = call.adapter, (call.signature, call.demos, call.inputs)
    prompt, form = text_of(adapter.prompt(call.lm, *asked)), form_of(call.signature)
    if not isinstance(adapter, LogitsAdapter):
        return TrainingExample(prompt, reply=adapter.reply(form, call.inputs, call.right), share=share)
    rationale = replies.reason_in(adapter.think(call.lm, call.config, *asked).text)
    prefix, yes_no = adapter.prefix(call.inputs.get("option", ""), rationale), "option" in call.inputs
    options = [call.inputs["option"]] if yes_no else options_in(call.inputs)
    right = [soft.get(option, each) for option, each in zip(options, call.right, strict=True)]
    lift = adapter.template.anchor_lift if adapter.template.anchor else None
    return TrainingExample(prompt, adapter.labels(call.signature), prefix, right, yes_no, share=share, anchor_lift=lift)
