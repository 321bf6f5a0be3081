"""The learned decision rule: calibrate, then pick the set with the best expected score."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

Metric = Literal["em", "f1"]

_CLIP = 1e-3
_F1_DRAWS = 512


def log_odds(probabilities: Sequence[float]) -> np.ndarray:
    clipped = np.clip(probabilities, _CLIP, 1 - _CLIP)
    return np.log(clipped / (1 - clipped))


class CountPrior(BaseModel):
    """How many training questions had each number of right options, by their number of options."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    seen: dict[int, dict[int, PositiveInt]]

    def shares(self, options: int) -> np.ndarray:
        """The chance of 0 to `options` right ones. Rare sizes borrow from the right and wrong counts of the rest."""
        exact, borrowed = np.zeros(options + 1), np.zeros(options + 1)
        for size, counts in self.seen.items():
            for right, questions in counts.items():
                for count in (right, options - (size - right)):
                    if 0 <= count <= options:
                        borrowed[count] += questions
                if size == options and 0 <= right <= options:
                    exact[right] += questions
        weights = exact + 2 * borrowed / max(1, borrowed.sum()) + 0.5 / (options + 1)
        return weights / weights.sum()


class DecisionRule(BaseModel):
    """Options are independent given their calibrated odds, except that a count prior reweights sets by size."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    metric: Metric = "em"
    slope: float = 1.0
    intercept: float = 0.0
    count_prior: CountPrior | None = None

    def decide(self, probabilities: Sequence[float]) -> tuple[list[int], list[float]]:
        """The best set, and each option's calibrated probability."""
        odds = self._odds(probabilities)
        size_weights = self._size_weights(odds)
        order = np.argsort(-odds, kind="stable")
        if self.metric == "em":
            value = size_weights * np.concatenate([[1.0], np.cumprod(odds[order])])
        else:
            value = _expected_f1(odds[order], size_weights)
        marginals = [
            float(min(1.0, odds[index] * size_weights[1:] @ _sums_by_size(np.delete(odds, index))))
            for index in range(len(odds))
        ]
        return sorted(order[: value.argmax()].tolist()), marginals

    def chance(self, probabilities: Sequence[float], answer: Sequence[int]) -> float:
        """The probability that `answer` is exactly the right set."""
        odds = self._odds(probabilities)
        return float(self._size_weights(odds)[len(answer)] * odds[list(answer)].prod())

    def _odds(self, probabilities: Sequence[float]) -> np.ndarray:
        return np.exp(np.clip(self.slope * log_odds(probabilities) + self.intercept, -12, 12))

    def _size_weights(self, odds: np.ndarray) -> np.ndarray:
        """A set's probability is the product of its odds times the weight of its size."""
        options = len(odds)
        weights = np.ones(options + 1)
        if self.count_prior:
            weights = self.count_prior.shares(options) / [math.comb(options, size) for size in range(options + 1)]
        return weights / (weights @ _sums_by_size(odds))


def _sums_by_size(odds: np.ndarray) -> np.ndarray:
    """For each size, the sum over sets of that size of the product of their odds."""
    return np.atleast_1d(np.poly(-odds))


def _expected_f1(odds: np.ndarray, size_weights: np.ndarray) -> np.ndarray:
    """The expected macro-F1, on this question, of selecting the first 0, 1, 2... options."""
    options = len(odds)
    if 2**options <= _F1_DRAWS:
        truths = (np.arange(2**options)[:, None] >> np.arange(options)) & 1
        weights = np.exp(truths @ np.log(odds))
    else:
        truths = np.random.default_rng(0).random((_F1_DRAWS, options)) < odds / (1 + odds)
        weights = np.ones(_F1_DRAWS)
    right, chosen = truths.sum(axis=1, keepdims=True), np.arange(options + 1)
    hits = np.pad(truths.cumsum(axis=1), ((0, 0), (1, 0)))
    errors = right + chosen - 2 * hits
    scores = [
        np.where(errors == 0, 1.0, 2 * agreed / np.maximum(1, 2 * agreed + errors))
        for agreed in (hits, options - errors - hits)
    ]
    return (weights * size_weights[right[:, 0]]) @ (scores[0] + scores[1])
