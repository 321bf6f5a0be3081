"""What compiling found, as kept in the compiled file and drawn by the report."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from rexgot.eval.statistics import Estimates
from rexgot.lm.usage import Usage
from rexgot.programs.decision.priors import Metric


class TrialResult(BaseModel):
    """`score` is the metric on the search questions, and the costs are per question. A pruned trial has none."""

    number: int
    parameters: dict[str, Any]
    objective: float | None = None
    score: float | None = None
    calls: float | None = None
    tokens: float | None = None


class HeldOut(BaseModel):
    """Scores on questions that the optimizer never saw; `gain` is paired, and the tokens are per question.

    With `folds`, each question's answer is from a rule and weights that were fitted on other folds.
    """

    questions: int
    folds: int | None = None
    baseline: Estimates
    candidate: Estimates
    gain: Estimates
    baseline_failed: int
    candidate_failed: int
    baseline_tokens: float | None = None
    candidate_tokens: float | None = None


class StepChoice(BaseModel):
    """A step with no samples does not run."""

    name: str
    demos: int
    samples: int


class Change(BaseModel):
    """Something that compiling changed, in words."""

    what: str
    before: str
    after: str


class GainPart(BaseModel):
    """What one kind of change added to those before it, on held-out questions."""

    name: str
    gain: Estimates


class CompileRecord(BaseModel):
    metric: Metric
    kept_baseline: bool
    count_prior: bool
    held_out: HeldOut | None
    chosen: int | None
    steps: list[StepChoice] = []
    changes: list[Change] | None = None
    parts: list[GainPart] = []
    on_tags: bool = False
    trials: list[TrialResult]
    notes: list[str]
    seconds: float
    usage: Usage


def front(trials: Sequence[TrialResult]) -> list[TrialResult]:
    """The trials that score higher than every cheaper one, cheapest first."""
    finished = sorted(
        (each for each in trials if each.score is not None), key=lambda each: (each.tokens, -(each.score or 0))
    )
    best: list[TrialResult] = []
    for trial in finished:
        if not best or (trial.score or 0) > (best[-1].score or 0):
            best.append(trial)
    return best
