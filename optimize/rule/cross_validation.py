"""Choosing how far to trust similar examples, and scoring the rule on questions that it was not fitted on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rexgot.lm.embedding import embed
from rexgot.optimize.rule.fitter import Labelled, RuleFitter
from rexgot.optimize.split import folds
from rexgot.programs.decision.priors import Select
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.decision.similar import texts_to_encode
from rexgot.question import shared_options

FOLDS = 5
_TRUSTS_ON_TAGS, _TRUSTS = (2.0, 6.0, 15.0), (0.8, 2.0)
# Where options vary, examples help less, and a small gain is mostly luck.
_ERRORS_ON_VARYING_OPTIONS = 1
# One gold set that step I made impossible must not decide the choice alone.
_LEAST_CHANCE = 1e-3


class Validated(NamedTuple):
    """The rule from all the rows. Each row's answer, and its belief in the gold set, are from the other folds."""

    rule: DecisionRule
    answers: list[list[int]]
    beliefs: list[float]


def cross_validate(fitter: RuleFitter, rows: Sequence[Labelled], select: Select, seed: int) -> Validated:
    """With an encoder, each trust is tried in turn while the gold sets get likelier."""
    questions = [row.question for row in rows]
    places = folds(questions, FOLDS, seed)
    if fitter.encoder:
        rows = [row._replace(vectors=embed(fitter.encoder, texts_to_encode(row.question))) for row in rows]

    def decided(fitter: RuleFitter) -> list[tuple[list[int], float]]:
        rules = {
            fold: fitter.fit([row for row, place in zip(rows, places, strict=True) if place != fold])
            for fold in set(places)
        }
        return [row.decided(rules[place], select) for row, place in zip(rows, places, strict=True)]

    plain = chosen = decided(fitter)
    best = 0.0
    trusts, errors = (_TRUSTS_ON_TAGS, 0) if shared_options(questions) else (_TRUSTS, _ERRORS_ON_VARYING_OPTIONS)
    for trust in trusts if fitter.encoder else ():
        tried = decided(replace(fitter, trust=trust))
        gain = assured_gain(_log_beliefs(tried), _log_beliefs(plain), errors)
        if gain > best:
            best, chosen, fitter = gain, tried, replace(fitter, trust=trust)
        elif best:
            break
    return Validated(fitter.fit(rows), [answer for answer, _ in chosen], [belief for _, belief in chosen])


def assured_gain(candidate: Sequence[float], reference: Sequence[float], errors: float) -> float:
    """The mean paired gain, less so many of its standard errors."""
    gains = np.subtract(candidate, reference)
    return float(gains.mean() - errors * gains.std() / np.sqrt(max(1, len(gains) - 1)))


def _log_beliefs(decided: Sequence[tuple[list[int], float]]) -> list[float]:
    return [math.log(belief + _LEAST_CHANCE) for _, belief in decided]
