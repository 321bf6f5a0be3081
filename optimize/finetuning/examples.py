"""From labelled questions to training examples, by running the program itself with the gold answers."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rexgot.errors import QuestionError
from rexgot.inference.rehearsal import Call, rehearse
from rexgot.lm.backends import text_of
from rexgot.lm.model import questions_at_once
from rexgot.programs.asking import replies
from rexgot.programs.asking.forms import form_of, options_in
from rexgot.programs.asking.profile import Profiles, merged
from rexgot.programs.asking.scorers import Scorer
from rexgot.programs.asking.templates import Template
from rexgot.programs.program import Program
from rexgot.programs.step import Step
from rexgot.question import MAX_OPTIONS, Question, digest
from rexgot.threads import stream

SoftLabels = Mapping[str, Mapping[str, float]]
"""A teacher's probability of each option, by its text, under each question's `asked_key`."""


@dataclass(frozen=True)
class TrainingExample:
    """A prompt, and either the `reply` to write or the labels to score for each of `parts`, as in a `Choice`.

    `right` has one probability for each yes or no, or one per option of a list. With an `anchor_lift`, the last label
    is the anchor. `share` is the example's part of its step's loss, so that a step with a prompt per option does not
    outweigh the others.
    """

    prompt: str
    labels: Sequence[str] = ()
    parts: Sequence[str] = ("",)
    ends_prompt: bool = False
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
    return _with_options(question, rng.sample(right + wrong, len(right + wrong)))


def narrowed(question: Question, most: int, rng: random.Random) -> Question:
    """The question with at most so many right options and as many wrong ones, as step I would leave it."""
    sides = question.gold, [index for index in range(len(question.options)) if index not in question.gold]
    kept = [index for side in sides for index in rng.sample(side, min(most, len(side)))]
    return _with_options(question, rng.sample(kept, len(kept)))


def _with_options(question: Question, order: Sequence[int]) -> Question:
    answer = [place for place, index in enumerate(order) if index in question.gold]
    return question.model_copy(update={"options": [question.options[index] for index in order], "answer": answer})


def taught_template(program: Program, step: Step) -> Template:
    """The first that the settings choose, or else the one that the profile teaches."""
    templates, own = step.profile().templates(step.name), program.settings.steps.get(step.name)
    return templates.named(own.templates[0] if own and own.templates else templates.taught)


def has_fixed_order(program: Program, questions: Sequence[Question]) -> bool:
    """Whether the first step always reads one same list. Unshuffled, that is far easier to learn."""
    first, lists = program.steps[0], {tuple(question.options) for question in questions}
    one_list = len(lists) == 1 and len(lists.pop()) <= first.profile().longest_list
    return bool(taught_template(program, first).anchor and one_list and program.reasoning().name == "scored")


def training_examples(
    program: Program, name: str, questions: Sequence[Question], soft: SoftLabels | None = None
) -> list[list[TrainingExample]]:
    """Each question's examples for one step. It has none if it is too long or an earlier step is unparsed."""
    program = program.with_settings(paths=1, select=None, exclusion=0.0)
    program.origin = None
    for step in program.steps:
        step.profiles = Profiles({key: _unlimited(layer) for key, layer in step.profiles.layers.items()})
    # A scored prompt does not depend on the steps before it, so those need not run.
    live = [step.name for step in program.steps if step.name != name and program.reasoning().name == "written"]

    def examples(question: Question) -> list[TrainingExample]:
        try:
            calls = [call for call in rehearse(program, question, live=live) if call.step == name]
            own = soft[asked_key(question)] if soft else {}
            per_option = Counter(call.adapter.template.name for call in calls if "option" in call.inputs)
            # A label does not say which window holds the evidence.
            whole = (call for call in calls if call.inputs["dialogue"] == question.dialogue or not any(call.right))
            found = [_example(call, 1 / max(1, per_option[call.adapter.template.name]), own) for call in whole]
        except QuestionError:
            return []
        # Options are asked concurrently, and their order must not change the weights.
        return sorted(found, key=lambda example: (example.prompt, example.parts))

    return list(stream(examples, questions, questions_at_once(program.main_lm())))


def _unlimited(layer: dict[str, Any]) -> dict[str, Any]:
    """No step then passes over an option, so that each is taught on the wrong ones too."""
    steps = {
        name: {"scored": [each | {"refines": MAX_OPTIONS} if each.get("refines") else each for each in own["scored"]]}
        for name, own in layer.get("steps", {}).items()
        if own.get("scored")
    }
    limits = {"constants": {"keep": MAX_OPTIONS}, "english_only": False, "window_tokens": None}
    return merged(layer, limits | {"steps": steps})


def _example(call: Call, share: float, soft: Mapping[str, float]) -> TrainingExample:
    adapter, asked, form = call.adapter, (call.signature, call.demos, call.inputs), form_of(call.signature)
    if not isinstance(adapter, Scorer):
        reply = adapter.reply(form, call.inputs, call.right)
        return TrainingExample(text_of(adapter.prompt(*asked)), reply=reply, share=share)
    choice = adapter.choice(*asked, replies.reason_in(adapter.think(call.config, *asked).text))
    template, alone = adapter.template, "option" in call.inputs
    options = [call.inputs["option"]] if alone else options_in(call.inputs)
    parts = [choice.parts[adapter.options.index(options[0])]] if alone and len(choice.parts) > 1 else choice.parts
    right = [soft.get(option, each) for option, each in zip(options, call.right, strict=True)]
    yes_no, lift = alone or choice.ends_prompt, template.anchor_lift if template.anchor else None
    labels = choice.labels if yes_no else choice.labels[: len(options) + bool(template.anchor)]
    prompt = text_of(choice.prompt)
    return TrainingExample(prompt, labels, parts, choice.ends_prompt, right, yes_no, share=share, anchor_lift=lift)
