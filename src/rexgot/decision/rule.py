"""The decision rule: P(S) ∝ exp(sum of the scores in S) × prior(|S|) / C(n, |S|), for each set S of the n options."""

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

Metric = Literal["em", "f1"]
Scores = Sequence[float | None]
"""One per option. An option that was excluded has None, and is in no set."""

_CLIP = 1e-3
# Beyond these log-odds a score is certain, and no prior should be outweighed further.
_LARGEST_SCORE = 12
_F1_DRAWS = 512


class Select(NamedTuple):
    """How many options may be right."""

    fewest: int = 0
    most: float = math.inf

    @classmethod
    def parse(cls, text: str | None) -> "Select":
        match = re.fullmatch(r"(\d{1,3})(?:(\+)|-(\d{1,3}))?", "0+" if text in (None, "any") else str(text))
        if not match or int(match[1]) > int(match[3] or match[1]):
            raise ValueError(f"{text!r} is no number of options; write it as 1, 0-2, 2+ or any")
        return cls(int(match[1]), math.inf if match[2] else int(match[3] or match[1]))


ANY = Select()


class ShippedPrior(BaseModel):
    """Log-weights of 0, 1, 2... `right` options, plus those of 0, 1, 2... `wrong` ones. The last stands for any more.

    Step I narrows a longer list down, so a question counts as having at most `longest` options, or those left.
    `metric` is what the answer maximises under this prior, until a learned rule says otherwise.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    right: list[float]
    wrong: list[float]
    longest: int
    metric: Metric = "f1"

    def log_weights(self, options: int, left: int) -> np.ndarray:
        sizes = np.arange(left + 1)
        weights = np.take(self.right, sizes, mode="clip")
        # Of two options, both are often right or wrong.
        if options > 2:
            weights = weights + np.take(self.wrong, options - sizes, mode="clip")
        return weights - _log_sets(max(min(options, self.longest), left), left)


class CountPrior(BaseModel):
    """How many training questions had each number of right options, by their number of options."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    seen: dict[int, dict[int, PositiveInt]]

    def log_weights(self, options: int, left: int) -> np.ndarray:
        """A rare number of options borrows two questions' worth from the right and wrong counts of the rest."""
        exact, borrowed = np.zeros(options + 1), np.zeros(options + 1)
        for size, counts in self.seen.items():
            for right, questions in counts.items():
                for count in (right, options - (size - right)):
                    if 0 <= count <= options:
                        borrowed[count] += questions
                if size == options and 0 <= right <= options:
                    exact[right] += questions
        # Half a question is spread over all counts, so that none is impossible.
        weights = exact + 2 * borrowed / max(1, borrowed.sum()) + 0.5 / (options + 1)
        return np.log(weights[: left + 1]) - _log_sets(options, left)


class DecisionRule(BaseModel):
    """What labels teach the rule: to scale and shift the scores, and a count prior in place of the shipped one.

    Without any prior, each option stands by its own score.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    metric: Metric = "em"
    slope: float = 1.0
    intercept: float = 0.0
    count_prior: CountPrior | None = None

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
        chosen, sizes = self.count_prior or prior, np.arange(len(left) + 1)
        weights = chosen.log_weights(len(scores), len(left)) if chosen else np.zeros(len(sizes))
        allowed = (sizes >= min(select.fewest, len(left))) & (sizes <= select.most)
        return left, np.clip(values, -_LARGEST_SCORE, _LARGEST_SCORE), np.where(allowed, weights, -np.inf)


def unlearned_rule(prior: ShippedPrior | None) -> DecisionRule:
    return DecisionRule(metric=prior.metric if prior else "em")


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


def _log_sets(options: int, largest: int) -> np.ndarray:
    return np.array([math.log(math.comb(options, size)) for size in range(largest + 1)])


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
