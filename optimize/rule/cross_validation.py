"""Learning the rule, the one way for shots, `compile` and `finetune`.

Held-out labels choose how much similar examples count, and how far the rule moves from where it starts.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from rexgot.optimize.rule.arithmetic import added, scaled
from rexgot.optimize.rule.fitter import RuleFitter
from rexgot.optimize.rule.labelled import Labelled
from rexgot.optimize.split import folds
from rexgot.option import key_of, name_of
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.decision.decide import Policy
from rexgot.programs.decision.rule import DecisionRule
from rexgot.question import Question, shared_options

FOLDS = 5
_SIMILAR_STDS_ON_TAGS = (2.0, 6.0, 15.0)
_SIMILAR_STDS_ON_VARYING_OPTIONS = (0.8, 2.0)
_SHARES = (0.0, 0.5, 1.0)
# One gold set that step I made impossible must not decide the choice alone.
_LEAST_PROBABILITY = 1e-3


class HeldOutAnswers(NamedTuple):
    """Each row's answer, and the probability that it gives the gold set, under a rule from the other folds."""

    answers: list[list[int]]
    gold_probabilities: list[float]

    @property
    def log_likelihoods(self) -> list[float]:
        return log_likelihoods(self.gold_probabilities)


class _Validation:
    """One fitter's rules, each from all the folds but one."""

    def __init__(self, fitter: RuleFitter, rows: Sequence[Labelled], policy: Policy, seed: int) -> None:
        self.fitter = fitter
        self._policy = policy
        self._placed = list(zip(rows, folds([row.question for row in rows], FOLDS, seed), strict=True))
        self._changes = {fold: self._change(without=fold) for fold in {fold for _, fold in self._placed}}
        by_share = [sum(self._answers(share).log_likelihoods) for share in _SHARES]
        # Each share counts by how likely it makes the held-out labels, so a few labels move the rule about halfway.
        self._share = float(softmax(by_share) @ _SHARES)
        self.held_out = self._answers(self._share)

    def rule(self) -> DecisionRule:
        """From all the rows."""
        return self._rule(self._change(without=None), self._share)

    def _change(self, without: int | None) -> DecisionRule:
        rows = [row for row, fold in self._placed if fold != without]
        if not rows:
            return DecisionRule(metric=self.fitter.metric)
        return self.fitter.fit(rows).model_copy(update={"untaught": untaught_tags([row.question for row in rows])})

    def _rule(self, change: DecisionRule, share: float) -> DecisionRule:
        base = self.fitter.base
        return added(base, scaled(change, share)) if base else scaled(change, share)

    def _answers(self, share: float) -> HeldOutAnswers:
        policies = {fold: self._policy._replace(rule=self._rule(each, share)) for fold, each in self._changes.items()}
        found = HeldOutAnswers([], [])
        for row, fold in self._placed:
            decision = row.decided(policies[fold])
            found.answers.append(decision.answer)
            found.gold_probabilities.append(decision.probability_of(row.question.gold))
        return found


def learn_rule(
    fitter: RuleFitter, rows: Sequence[Labelled], policy: Policy, seed: int
) -> tuple[DecisionRule, HeldOutAnswers]:
    """The rule from all the rows. With an encoder, similar examples count for more while the gold sets get likelier."""
    plain = best = _Validation(fitter, rows, policy, seed)
    if not fitter.encoder or fitter.base or len(rows) < 2:
        return plain.rule(), plain.held_out
    rows = [row.with_vectors(fitter.encoder) for row in rows]
    on_tags = bool(shared_options([row.question for row in rows]))
    # Where options vary, examples help less, and a small gain is mostly luck.
    standard_errors = 0 if on_tags else 1
    best_gain = 0.0
    for std in _SIMILAR_STDS_ON_TAGS if on_tags else _SIMILAR_STDS_ON_VARYING_OPTIONS:
        tried = _Validation(replace(fitter, similar_std=std), rows, policy, seed)
        gain = assured_gain(tried.held_out.log_likelihoods, plain.held_out.log_likelihoods, standard_errors)
        if gain > best_gain:
            best_gain = gain
            best = tried
        elif best_gain:
            break
    return best.rule(), best.held_out


def untaught_tags(questions: Sequence[Question]) -> list[str]:
    """If the questions share their options, the names of those that are right in none of them."""
    tags = shared_options(questions)
    right = {key_of(question.options[index]) for question in questions for index in question.gold}
    ordinary = [tags[index] for index in CatchAlls.of(tags).ordinary] if tags else []
    return [name_of(tag) for tag in ordinary if key_of(tag) not in right]


def log_likelihoods(gold_probabilities: Sequence[float]) -> list[float]:
    return [math.log(probability + _LEAST_PROBABILITY) for probability in gold_probabilities]


def assured_gain(candidate: Sequence[float], reference: Sequence[float], errors: float) -> float:
    """The mean paired gain, less so many of its standard errors."""
    gains = np.subtract(candidate, reference)
    return float(gains.mean() - errors * gains.std() / np.sqrt(max(1, len(gains) - 1)))
