"""`few_shot`: a few labelled questions become demonstrations, and teach the decision rule and the weights."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import dspy

from rexgot.errors import InputError, RexgotWarning
from rexgot.eval.runs import describe_setup
from rexgot.inference.records import answer_all, answered
from rexgot.lm.embedding import DEFAULT_ENCODER
from rexgot.lm.usage import Meter
from rexgot.optimize.learning import Learner
from rexgot.optimize.reasoned import reasoned_demonstrations
from rexgot.optimize.rule.fitter import RuleFitter, usual_metric
from rexgot.optimize.rule.labelled import labelled_rows
from rexgot.outputs import write_atomically
from rexgot.programs.asking.demonstrations import Demo
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.lesson import IN_PROGRESS, LabelledProgress, Lesson, what_shots_teach
from rexgot.programs.program import Program
from rexgot.programs.shots import with_shots
from rexgot.question import Question, digest, shared_options
from rexgot.storage import cache_folder

# Raise this when a change alters what the same shots teach, so that cached lessons are not reused.
_RECIPE_VERSION = 5
_PLAIN_SIMILAR_STD = 2.0


def few_shot(
    program: dspy.Module,
    train: Iterable[Any],
    shots: int,
    *,
    evaluated: Iterable[Any] = (),
    seed: int = 0,
    learn: str | Iterable[str] | None = None,
) -> Any:
    """A copy of `program` that has learned from `shots` questions, of as many dialogues, none of them in `evaluated`.

    `learn` is what they may change: `prompt`, `rule`, `weights`, or several. None is the best for the model.
    They are learned now if a model is set, and else before the first question.
    """
    result = with_shots(program, train, shots, evaluated=evaluated, seed=seed, learn=learn)
    if isinstance(result, Program) and all(each.lm or dspy.settings.lm for each in result.predictors()):
        result.learn()
    return result


def learn_from_shots(program: Program, shots: Sequence[Question], key: str, progress: LabelledProgress) -> Lesson:
    """Training takes a while, so a lesson is cached if the model's replies are."""
    if "weights" in what_shots_teach(program) and program.main_lm().cache:
        file = _cache_file(program, shots, key)
        lesson = _cached(file) or _kept(_learned(program, shots, key, progress), file)
    else:
        lesson = _learned(program, shots, key, progress)
    for note in lesson.notes:
        warnings.warn(note, RexgotWarning, stacklevel=1)
    return lesson


def _cache_file(program: Program, shots: Sequence[Question], key: str) -> Path:
    setup = describe_setup(program, shots)
    name = digest([key, setup.program_hash, setup.own_state, _RECIPE_VERSION])
    return cache_folder() / "weights" / f"{name}.json"


def _cached(file: Path) -> Lesson | None:
    with suppress(OSError, ValueError, InputError):
        lesson = Lesson.model_validate_json(file.read_bytes())
        if lesson.weights:
            lesson.weights.verify()
        return lesson
    return None


def _kept(lesson: Lesson, file: Path) -> Lesson:
    """A cache that cannot be written costs only time."""
    with suppress(InputError):
        write_atomically(file, lesson.model_dump_json())
    return lesson


def _learned(program: Program, shots: Sequence[Question], key: str, progress: LabelledProgress) -> Lesson:
    assert program.origin
    learn = what_shots_teach(program)
    with Meter().running() as meter:
        demos = reasoned_demonstrations(program, shots) if "prompt" in learn else {}
        if learn == {"prompt"}:
            return Lesson(key=key, demos=demos, usage=meter.usage)
        pupil = _only_prompted(program, demos)
        if program.origin.plain_rule:
            return Lesson(key=key, rule=_plain_rule(pupil, shots), demos=demos, usage=meter.usage)
        learner = Learner(learn, _fitter(pupil, shots), program.settings.seed, progress)
        taught = learner.taught(pupil, shots)
    failed = [record.error for record in taught.held_out.records if record.error]
    notes = [f"{len(failed)} of the shots taught the rule nothing: {failed[0]}"] if failed else []
    return Lesson(
        key=key, rule=taught.rule, weights=taught.weights, demos=demos, usage=meter.usage, notes=learner.notes + notes
    )


def _only_prompted(program: Program, demos: dict[str, list[Demo]]) -> Program:
    """A copy whose prompts are the program's own, and which learns nothing more."""
    pupil = program.deepcopy()
    pupil.lesson = Lesson(key=IN_PROGRESS, demos=demos)
    return pupil


def _fitter(program: Program, shots: Sequence[Question]) -> RuleFitter:
    if base := program.settings.rule:
        return RuleFitter(base.metric, count_prior=True, base=base)
    return RuleFitter(usual_metric(shots), count_prior=True, encoder=DEFAULT_ENCODER)


def _plain_rule(program: Program, shots: Sequence[Question]) -> DecisionRule | None:
    """A program that was stored in format version 3 holds its shots, and not the rule that they taught it."""
    rows = labelled_rows(answered(shots, answer_all(program, enumerate(shots))))
    if not rows:
        return None
    fitter = RuleFitter("em", count_prior=True)
    if len(rows) > 1 and shared_options(shots):
        fitter = RuleFitter("em", count_prior=True, encoder=DEFAULT_ENCODER, similar_std=_PLAIN_SIMILAR_STD)
        rows = [row.with_vectors(DEFAULT_ENCODER) for row in rows]
    return fitter.fit(rows).model_copy(update={"avoids_empty": True})
