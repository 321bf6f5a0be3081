"""Drawing labelled questions as demonstrations, which each step renders in its own form."""

import random
from collections.abc import Iterable
from typing import Any, get_args

import dspy

from rexgot.data.loading import without_row_numbers
from rexgot.errors import InputError
from rexgot.programs.own import as_given, as_program
from rexgot.programs.program import Program
from rexgot.programs.settings import Learnable, Origin
from rexgot.question import INPUT_FIELDS, Question, as_questions, fingerprint

# The longest would crowd a prompt, but short ones alone would misjudge how many options are right.
_DRAWN_FROM = 0.9


def as_example(question: Question) -> dspy.Example:
    """A labelled question in the form that DSPy's optimizers and evaluators take."""
    return dspy.Example(**question.inputs(), answer=question.gold, id=question.id).with_inputs(*INPUT_FIELDS)


def from_other_dialogues(questions: Iterable[Question], others: Iterable[Question]) -> list[Question]:
    """The questions that share neither a dialogue nor an id with `others`."""
    taken = {key for other in others for key in (other.dialogue_key, other.group)}
    return [question for question in questions if not {question.dialogue_key, question.group} & taken]


def length(question: Question) -> int:
    return sum(map(len, question.dialogue + question.options))


def checked_learn(learn: str | Iterable[str] | None, program: Program) -> list[Learnable] | None:
    """What the caller lets labels change, in one order. None leaves it to the model."""
    wanted = {learn} if isinstance(learn, str) else set(learn or ())
    if unknown := wanted.difference(get_args(Learnable)):
        raise InputError(f"learn: {min(unknown)!r} is nothing that labels can change; use prompt, rule or weights")
    if wanted - {"prompt"} and not hasattr(program, "reason"):
        raise InputError(f"{program.name} has no scores for a rule or weights to change; use --learn prompt")
    return [each for each in get_args(Learnable) if each in wanted] or None


def with_shots(
    program: dspy.Module,
    train: Iterable[Any],
    shots: int,
    *,
    evaluated: Iterable[Any] = (),
    seed: int = 0,
    learn: str | Iterable[str] | None = None,
) -> Any:
    """A copy of `program` whose predictors have the shots as demonstrations. It asks no model."""
    learnable = checked_learn(learn, as_program(program))
    if not shots:
        return program.deepcopy()
    chosen = _drawn(train, shots, evaluated, random.Random(seed))
    copy = as_program(program).deepcopy()
    for predictor in copy.predictors():
        predictor.demos = [as_example(question) for question in chosen]
    origin = copy.origin or Origin(method="few-shot", data_hash=fingerprint(chosen), dialogues=[])
    dialogues = {*origin.dialogues, *(question.dialogue_key for question in chosen)}
    copy.origin = origin.model_copy(
        update={"dialogues": sorted(dialogues), "shots": shots, "learn": learnable, "plain_rule": False}
    )
    return copy if isinstance(program, Program) else as_given(copy)


def _drawn(train: Iterable[Any], shots: int, evaluated: Iterable[Any], rng: random.Random) -> list[Question]:
    apart = from_other_dialogues(without_row_numbers(list(as_questions(train))), as_questions(evaluated))
    labelled = [question for question in apart if question.answer is not None]
    one_per_dialogue = {question.dialogue_key: question for question in rng.sample(labelled, len(labelled))}
    pool = sorted(one_per_dialogue.values(), key=length)
    if len(pool) < shots:
        raise InputError(
            f"{shots} shots need as many labelled dialogues outside the evaluated data, and there are {len(pool)}; "
            "use other training data or fewer shots"
        )
    return rng.sample(pool[: max(shots, round(len(pool) * _DRAWN_FROM))], shots)
