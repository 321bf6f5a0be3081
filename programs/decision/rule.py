"""The decision rule: P(S) ∝ exp(sum of the scores in S) × prior(|S|) / C(n, |S|), for each set S of the n options."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from rexgot.option import matching
from rexgot.programs.decision.priors import ANY, CountShift, CountTable, Metric, Select, ShippedPrior
from rexgot.programs.decision.similar import SimilarExamples
from rexgot.question import Question

Scores = Sequence[float | None]
"""One per option. An option that was excluded has None, and is in no set."""

_CLIP = 1e-3
# Beyond these log-odds a score is certain, and no prior should be outweighed further.
_LARGEST_SCORE = 12
_F1_DRAWS = 512


class DecisionRule(BaseModel):
    """What labels teach the rule. Without any prior, each option stands by its own score.

    Attributes:
        slope: Scales the scores, and `intercept` shifts them.
        option_bias: By an option's name, if every labelled question had the same options.
        similar: One more reading, from the labelled examples.
        excluded_score: With this, an option that step I excluded has a score, so that `similar` can bring it back.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    metric: Metric = "em"
    slope: float = 1.0
    intercept: float = 0.0
    count_prior: CountTable | CountShift | None = None
    option_bias: dict[str, float] = {}
    similar: SimilarExamples | None = None
    excluded_score: float | None = None

    def learned_names(self, options: Sequence[str]) -> list[str | None]:
        """For each option, the name under which it was learned, if it was."""
        names = list(self.option_bias)
        return (
            [None if place is None else names[place] for place in matching(options, names)]
            if names
            else [None] * len(options)
        )

    def adjusted(self, scores: Scores, question: Question, vectors: np.ndarray | None = None) -> Scores:
        """The scores with what was learned of these options. `vectors` are those that `similar` reads."""
        names = self.learned_names(question.options)
        added = np.array([self.option_bias[name] if name else 0.0 for name in names])
        if self.similar and vectors is not None:
            added += self.similar.read(question, vectors, scores, names)
        known = [
            self.excluded_score if name and score is None else score for name, score in zip(names, scores, strict=True)
        ]
        return [
            None if score is None else float(score + more / self.slope)
            for score, more in zip(known, added, strict=True)
        ]

    def decide(
        self, scores: Scores, prior: ShippedPrior | None = None, select: Select = ANY, threshold: float = 0.5
    ) -> tuple[list[int], list[float]]:
        """The best set, and each option's probability. A threshold other than one half cuts on those instead."""
        left, values, weights = self.terms(scores, prior, select)
        order, marginals = np.argsort(-values, kind="stable"), _marginals(values, weights)
        if threshold != 0.5:
            merit = -abs(np.arange(len(weights)) - np.sum(marginals > threshold))
        elif self.metric == "em":
            merit = weights + np.concatenate([[0.0], np.cumsum(values[order])])
        else:
            merit = _expected_f1(values[order], weights)
        size = np.where(np.isfinite(weights), merit, -np.inf).argmax()
        probabilities = dict(zip(left, marginals.tolist(), strict=True))
        return sorted(left[place] for place in order[:size]), [probabilities.get(at, 0.0) for at in range(len(scores))]

    def chance(
        self, scores: Scores, answer: Sequence[int], prior: ShippedPrior | None = None, select: Select = ANY
    ) -> float:
        """The probability that `answer` is exactly the right set."""
        left, values, weights = self.terms(scores, prior, select)
        if not set(answer) <= set(left):
            return 0.0
        total = np.logaddexp.reduce(weights + log_sums_by_size(values))
        return float(np.exp(weights[len(answer)] + values[np.isin(left, answer)].sum() - total))

    def terms(
        self, scores: Scores, prior: ShippedPrior | None, select: Select
    ) -> tuple[list[int], np.ndarray, np.ndarray]:
        """The options left, their scaled scores, and the log-weight of a set of each size."""
        left = [index for index, score in enumerate(scores) if score is not None]
        values = self.slope * np.array([scores[index] for index in left], dtype=float) + self.intercept
        priors = [None if isinstance(self.count_prior, CountTable) else prior, self.count_prior]
        sizes = np.arange(len(left) + 1)
        weights = sum((each.log_weights(len(scores), len(left)) for each in priors if each), np.zeros(len(sizes)))
        allowed = (sizes >= min(select.fewest, len(left))) & (sizes <= select.most)
        return left, np.clip(values, -_LARGEST_SCORE, _LARGEST_SCORE), np.where(allowed, weights, -np.inf)


def unlearned_rule(prior: ShippedPrior | None) -> DecisionRule:
    return DecisionRule(metric=prior.metric if prior else "em")


def sigmoid(value: float) -> float:
    return 0.5 * (1 + math.tanh(value / 2))


def log_odds(probabilities: Sequence[float]) -> list[float]:
    clipped = np.clip(probabilities, _CLIP, 1 - _CLIP)
    return list(np.log(clipped / (1 - clipped)).tolist())


def log_sums_by_size(scores: np.ndarray) -> np.ndarray:
    """For each size, the log of the sum over sets of that size of exp(their scores). Options are the last axis."""
    sums = np.full((*scores.shape[:-1], scores.shape[-1] + 1), -np.inf)
    sums[..., 0] = 0
    for index in range(scores.shape[-1]):
        sums[..., 1:] = np.logaddexp(sums[..., 1:], sums[..., :-1] + scores[..., index, None])
    return sums


def _marginals(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    without = log_sums_by_size(np.where(np.eye(len(scores), dtype=bool), -np.inf, scores))[:, :-1]
    total = np.logaddexp.reduce(weights + log_sums_by_size(scores))
    return np.minimum(1.0, np.exp(scores + np.logaddexp.reduce(without + weights[1:], axis=1) - total))


def _expected_f1(scores: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """The expected macro-F1, on this question, of selecting the first 0, 1, 2... options."""
    options = len(scores)
    truths: np.ndarray
    if 2**options <= _F1_DRAWS:
        truths = (np.arange(2**options)[:, None] >> np.arange(options)) & 1
        weights = truths @ scores + log_weights[truths.sum(axis=1)]
    else:
        # Too many sets to list, so each option is drawn by its own probability.
        truths = np.random.default_rng(0).random((_F1_DRAWS, options)) < _marginals(scores, log_weights)
        weights = np.zeros(_F1_DRAWS)
    right, chosen = truths.sum(axis=1, keepdims=True), np.arange(options + 1)
    hits = np.pad(truths.cumsum(axis=1), ((0, 0), (1, 0)))
    errors = right + chosen - 2 * hits
    both = [
        np.where(errors == 0, 1.0, 2 * agreed / np.maximum(1, 2 * agreed + errors))
        for agreed in (hits, options - errors - hits)
    ]
    return np.exp(weights - weights.max()) @ (both[0] + both[1])
