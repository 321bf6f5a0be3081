"""Choosing how much similar examples count, and scoring the rule on questions that it was not fitted on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rexgot.optimize.rule.fitter import RuleFitter
from rexgot.optimize.rule.labelled import Labelled
from rexgot.optimize.split import folds
from rexgot.programs.decision.decide import Policy
from rexgot.programs.decision.rule import DecisionRule
from rexgot.question import shared_options

FOLDS = 5
_SIMILAR_STDS_ON_TAGS = (2.0, 6.0, 15.0)
_SIMILAR_STDS_ON_VARYING_OPTIONS = (0.8, 2.0)
# One gold set that step I made impossible must not decide the choice alone.
_LEAST_PROBABILITY = 1e-3


class HeldOutAnswers(NamedTuple):
    """Each row's answer, and the probability that it gives the gold set, under a rule from the other folds."""

    answers: list[list[int]]
    gold_probabilities: list[float]

    @property
    def log_likelihoods(self) -> list[float]:
        return [math.log(probability + _LEAST_PROBABILITY) for probability in self.gold_probabilities]


def cross_validate(
    fitter: RuleFitter, rows: Sequence[Labelled], policy: Policy, seed: int
) -> tuple[DecisionRule, HeldOutAnswers]:
    """The rule from all the rows. With an encoder, similar examples count for more while the gold sets get likelier."""
    plain = held_out_answers(fitter, rows, policy, seed)
    if not fitter.encoder:
        return fitter.fit(rows), plain
    rows = [row.with_vectors(fitter.encoder) for row in rows]
    on_tags = bool(shared_options([row.question for row in rows]))
    # Where options vary, examples help less, and a small gain is mostly luck.
    standard_errors = 0 if on_tags else 1
    best_gain = 0.0
    best = plain
    for std in _SIMILAR_STDS_ON_TAGS if on_tags else _SIMILAR_STDS_ON_VARYING_OPTIONS:
        candidate = replace(fitter, similar_std=std)
        tried = held_out_answers(candidate, rows, policy, seed)
        gain = assured_gain(tried.log_likelihoods, plain.log_likelihoods, standard_errors)
        if gain > best_gain:
            best_gain = gain
            best = tried
            fitter = candidate
        elif best_gain:
            break
    return fitter.fit(rows), best


def held_out_answers(fitter: RuleFitter, rows: Sequence[Labelled], policy: Policy, seed: int) -> HeldOutAnswers:
    placed = list(zip(rows, folds([row.question for row in rows], FOLDS, seed), strict=True))
    rules = {fold: fitter.fit([row for row, own in placed if own != fold]) for fold in {fold for _, fold in placed}}
    found = HeldOutAnswers([], [])
    for row, fold in placed:
        decision = row.decided(policy._replace(rule=rules[fold]))
        found.answers.append(decision.answer)
        found.gold_probabilities.append(decision.probability_of(row.question.gold))
    return found


def assured_gain(candidate: Sequence[float], reference: Sequence[float], errors: float) -> float:
    """The mean paired gain, less so many of its standard errors."""
    gains = np.subtract(candidate, reference)
    return float(gains.mean() - errors * gains.std() / np.sqrt(max(1, len(gains) - 1)))
