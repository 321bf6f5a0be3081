"""From labelled questions to training examples, from the requests that the program's steps make."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rexgot.errors import QuestionError
from rexgot.lm.backends import text_of
from rexgot.lm.model import questions_at_once
from rexgot.programs.asking import replies
from rexgot.programs.asking.requests import Request
from rexgot.programs.asking.scorers import Scorer
from rexgot.programs.asking.stand_in import StandIn
from rexgot.programs.asking.templates import Listed, Template
from rexgot.programs.program import Program
from rexgot.programs.step import Step
from rexgot.question import Question, digest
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
    templates = step.asker(program.settings.reasoning).templates
    own = program.settings.steps.get(step.name)
    return templates.named(own.templates[0] if own and own.templates else templates.training_template)


def has_fixed_order(program: Program, questions: Sequence[Question]) -> bool:
    """Whether the first step always reads one same list. Unshuffled, that is far easier to learn."""
    first = program.steps[0]
    template = taught_template(program, first)
    if not (isinstance(template, Listed) and template.anchor) or program.asker().writes_first:
        return False
    lists = {tuple(question.options) for question in questions}
    return len(lists) == 1 and len(lists.pop()) <= first.profile().longest_list


def training_examples(
    program: Program, name: str, questions: Sequence[Question], soft: SoftLabels | None = None
) -> list[list[TrainingExample]]:
    """Each question's examples for the step `name`. It has none if it is too long or an earlier step is unparsed."""
    program = program.with_settings(paths=1, select=None)
    if not program.asker().writes_first:
        # Labels teach verdicts, and not the reasons that follow them.
        program = program.with_settings(reasoning="scored")
    if program.origin and program.origin.shots:
        # A shot that is being taught must not stand in its own prompt.
        for predictor in program.predictors():
            predictor.demos = []
    program.origin = None
    # A written prompt shows the earlier steps' reasons, so those steps must really run.
    is_written = program.asker().writes_first
    live_steps = [step.name for step in program.steps if step.name != name] if is_written else []

    def examples(question: Question) -> list[TrainingExample]:
        stand_in = StandIn(question, live_steps=live_steps, every_option=True)
        try:
            requests = [request for request in stand_in.requests_of(program) if request.source.step == name]
            return _examples(requests, stand_in, soft[asked_key(question)] if soft else {})
        except QuestionError:
            return []

    return list(stream(examples, questions, questions_at_once(program.main_lm())))


def _examples(requests: Sequence[Request], stand_in: StandIn, soft: Mapping[str, float]) -> list[TrainingExample]:
    asked_alone = Counter(request.source.template for request in requests if request.form.per_option)
    examples = []
    for request in requests:
        gold = stand_in.gold(request)
        # A label does not say which window holds the evidence.
        if request.window.span is None or not any(gold):
            share = 1 / max(1, asked_alone[request.source.template])
            examples.append(replace(_example(request, gold, soft), share=share))
    # Options are asked concurrently, and their order must not change the weights.
    return sorted(examples, key=lambda example: (example.prompt, example.parts))


def _example(request: Request, gold: Sequence[bool], soft: Mapping[str, float]) -> TrainingExample:
    adapter = request.adapter
    asked = (request.signature, request.demos, request.inputs)
    if not isinstance(adapter, Scorer):
        return TrainingExample(text_of(adapter.prompt(*asked)), reply=adapter.reply(request.form, request.inputs, gold))
    choice = adapter.choice(*asked, replies.reason_in(adapter.think(request.config, *asked).text))
    prompt = text_of(choice.prompt)
    right = [soft.get(option, each) for option, each in zip(request.judged.values(), gold, strict=True)]
    template = adapter.template
    if isinstance(template, Listed):
        labels = choice.labels[: len(right) + bool(template.anchor)]
        lift = template.anchor_lift if template.anchor else None
        return TrainingExample(prompt, labels, choice.parts, right=right, anchor_lift=lift)
    parts = choice.parts
    if request.form.per_option and len(parts) > 1:
        parts = [parts[request.shown.index(request.inputs["option"])]]
    return TrainingExample(prompt, choice.labels, parts, choice.ends_prompt, right, yes_no=True)
