"""`few_shot`: a few labelled questions become demonstrations, and teach the decision rule."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import dspy

from rexgot.errors import QuestionError, RexgotWarning
from rexgot.lm.embedding import DEFAULT_ENCODER
from rexgot.lm.usage import Meter, Usage
from rexgot.optimize.rule.fitter import RuleFitter
from rexgot.optimize.rule.labelled import Labelled
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.program import Program
from rexgot.programs.shots import with_shots
from rexgot.programs.vote import count_vote, tally_of
from rexgot.question import Question, shared_options
from rexgot.threads import fan_out

# So few labels cannot choose how much similar examples count. They help on a fixed list of tags.
_SIMILAR_STD_ON_TAGS = 2.0


def few_shot(
    program: dspy.Module, train: Iterable[Any], shots: int, *, evaluated: Iterable[Any] = (), seed: int = 0
) -> Any:
    """A copy of `program` with `shots` demonstrations, from as many dialogues, none of them in `evaluated`.

    On a local model they teach the decision rule: now if a model is set, and else before the first question.
    """
    result = with_shots(program, train, shots, evaluated=evaluated, seed=seed)
    if isinstance(result, Program) and all(each.lm or dspy.settings.lm for each in result.predictors()):
        result.learn()
    return result


def learn_from_shots(program: Program, shots: Sequence[Question]) -> tuple[DecisionRule | None, Usage]:
    """How many options tend to be right and, on tags, each one's bias and similar examples; and what that took."""
    with Meter().running() as meter, dspy.context(disable_history=True, trace=None):
        rows = [row for row in fan_out(lambda shot: _answered(program, shot), shots) if row]
    if not rows:
        return None, meter.usage
    fitter = RuleFitter("em", count_prior=True)
    if len(rows) > 1 and shared_options(shots):
        fitter = RuleFitter("em", count_prior=True, encoder=DEFAULT_ENCODER, similar_std=_SIMILAR_STD_ON_TAGS)
        rows = [row.with_vectors(DEFAULT_ENCODER) for row in rows]
    return fitter.fit(rows).model_copy(update={"avoids_empty": True}), meter.usage


def _answered(program: Program, shot: Question) -> Labelled | None:
    try:
        with program.answering():
            paths = program.sample_paths(program.reason, shot)
        return Labelled(shot, tally_of(paths, count_vote(paths, program.settings)))
    except QuestionError as error:
        warnings.warn(f"a demonstration taught the rule nothing: {error}", RexgotWarning, stacklevel=1)
        return None
