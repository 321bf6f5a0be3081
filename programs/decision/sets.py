"""A probability for every set of options: P(S) ∝ exp(the sum of the scores in S + the weight of its size)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rexgot.programs.decision.priors import Metric

_F1_DRAWS = 512


@dataclass(frozen=True)
class SetDistribution:
    """`scores` are those of `options`, which are indexes. `size_weights` has one for each size, from 0.

    A size that is not allowed weighs minus infinity.
    """

    options: Sequence[int]
    scores: np.ndarray
    size_weights: np.ndarray

    def probabilities(self) -> dict[int, float]:
        """For each option, the sum over the sets that hold it."""
        return dict(zip(self.options, self._marginals.tolist(), strict=True))

    def probability_of(self, required: Collection[int], optional: Collection[int] = ()) -> float:
        """The probability that the set has all of `required`, any of `optional`, and nothing else."""
        if not set(required) <= set(self.options):
            return 0.0
        required_score = self.scores[np.isin(self.options, list(required))].sum()
        by_extra_options = log_sums_by_size(self.scores[np.isin(self.options, list(optional))])
        size_weights = self.size_weights[len(required) :][: len(by_extra_options)]
        return float(np.exp(required_score + np.logaddexp.reduce(by_extra_options + size_weights) - self._log_total))

    def best(self, metric: Metric) -> list[int]:
        """The set with the highest expected metric."""
        ranked = self.scores[self._ranking]
        if metric == "em":
            return self._top(self.size_weights + np.concatenate([[0.0], np.cumsum(ranked)]))
        return self._top(self._expected_f1())

    def above(self, threshold: float) -> list[int]:
        """The options whose probability is above the threshold, or the nearest number of them that is allowed."""
        count = np.sum(self._marginals > threshold)
        return self._top(-abs(np.arange(len(self.size_weights)) - count))

    def _top(self, value_by_size: np.ndarray) -> list[int]:
        """The highest-scoring options, as many as is of most value."""
        size = np.where(np.isfinite(self.size_weights), value_by_size, -np.inf).argmax()
        return sorted(self.options[place] for place in self._ranking[:size])

    @cached_property
    def _ranking(self) -> np.ndarray:
        return np.argsort(-self.scores, kind="stable")

    @cached_property
    def _log_total(self) -> float:
        return float(np.logaddexp.reduce(self.size_weights + log_sums_by_size(self.scores)))

    @cached_property
    def _marginals(self) -> np.ndarray:
        without_each = np.where(np.eye(len(self.scores), dtype=bool), -np.inf, self.scores)
        the_others = log_sums_by_size(without_each)[:, :-1] + self.size_weights[1:]
        return np.minimum(1.0, np.exp(self.scores + np.logaddexp.reduce(the_others, axis=1) - self._log_total))

    def _expected_f1(self) -> np.ndarray:
        """The expected macro-F1, on this question, of selecting the best 0, 1, 2... options."""
        truths, weights = self._possible_truths()
        options = len(self.scores)
        hits = np.pad(truths.cumsum(axis=1), ((0, 0), (1, 0)))
        errors = truths.sum(axis=1, keepdims=True) + np.arange(options + 1) - 2 * hits
        rejections = options - errors - hits
        return weights @ (_f1(hits, errors) + _f1(rejections, errors))

    def _possible_truths(self) -> tuple[np.ndarray, np.ndarray]:
        """Sets as rows of 0 and 1 over the ranked options, and how much each counts."""
        options = len(self.scores)
        if 2**options > _F1_DRAWS:
            # Too many sets to list, so each option is drawn by its own probability.
            draws = np.random.default_rng(0).random((_F1_DRAWS, options))
            return draws < self._marginals[self._ranking], np.ones(_F1_DRAWS)
        truths = (np.arange(2**options)[:, None] >> np.arange(options)) & 1
        log_weights = truths @ self.scores[self._ranking] + self.size_weights[truths.sum(axis=1)]
        return truths, np.exp(log_weights - log_weights.max())


def _f1(agreed: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return np.where(errors == 0, 1.0, 2 * agreed / np.maximum(1, 2 * agreed + errors))


def log_sums_by_size(scores: np.ndarray) -> np.ndarray:
    """For each size, the log of the sum over sets of that size of exp(their scores). Options are the last axis."""
    sums = np.full((*scores.shape[:-1], scores.shape[-1] + 1), -np.inf)
    sums[..., 0] = 0
    for index in range(scores.shape[-1]):
        sums[..., 1:] = np.logaddexp(sums[..., 1:], sums[..., :-1] + scores[..., index, None])
    return sums
