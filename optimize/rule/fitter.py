"""Fitting the decision rule to labelled questions.

Every parameter has a normal prior around "change nothing", so the rule moves only as far as the labels justify.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from rexgot.optimize.rule.labelled import Labelled
from rexgot.optimize.rule.likelihood import padded, with_gradients
from rexgot.option import matching, name_of
from rexgot.programs.decision.decide import without_catch_alls
from rexgot.programs.decision.priors import CountShift, Metric
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.decision.similar import SimilarExamples, lines_to_read, packed
from rexgot.programs.decision.wording import EXCLUDED_SCORE, Trait, traits
from rexgot.programs.outcome import vectors_for
from rexgot.question import Question, are_tags, shared_options

# The priors' standard deviations, in log-odds. Closeness is a cosine, whose values differ by about a tenth.
_PRIOR_STDS = {
    "slope": 0.3,
    "intercept": 1.0,
    "excluded": 1.5,
    "closeness": 10.0,
    "bias": 1.0,
    "right": 1.0,
    "wrong": 2.0,
}
# Where options vary, that of each trait and of closeness.
_TRAIT_STD = 1.3
_RIGHT_COUNTS, _WRONG_COUNTS = 5, 4
# A rule may soften a program's ranking, but never reverse it.
_LEAST_SLOPE = 0.05
# Sets far larger than any gold one add nothing to the likelihood but time.
_SPARE_SIZES = 8


def usual_metric(questions: Sequence[Question]) -> Metric:
    """On tags, aiming at exact match leaves too many rows with no tag."""
    return "f1" if are_tags(questions) else "em"


@dataclass(frozen=True)
class RuleFitter:
    """Without `count_prior` nothing shifts all the scores alike, since that would learn how many are right.

    `similar_std` is the prior's standard deviation for the directions of similar examples. At zero, they are not read.
    With a `base`, the fitted rule is a change to add to that one: of the tags' biases, or else of the answer count.
    """

    metric: Metric
    count_prior: bool
    encoder: str = ""
    similar_std: float = 0.0
    tag_biases: bool = True
    base: DecisionRule | None = None

    def fit(self, rows: Sequence[Labelled]) -> DecisionRule:
        problem = _Problem(self, [self._on_base(Labelled(*without_catch_alls(*row))) for row in rows])
        bounds = [((_LEAST_SLOPE - 1) / _PRIOR_STDS["slope"], None)] + [(None, None)] * (problem.size - 1)
        best = minimize(problem.loss, np.zeros(problem.size), jac=True, bounds=bounds, options={"ftol": 1e-6})
        return problem.rule(best.x)

    def _on_base(self, row: Labelled) -> Labelled:
        """The row with the scores that the base rule gives it."""
        if (base := self.base) is None:
            return row
        adjusted = base.adjusted(row.tally.scores, row.question, vectors_for(base, row.question))
        scores = [None if score is None else base.slope * score + base.intercept for score in adjusted]
        return row._replace(tally=row.tally._replace(scores=scores))


class _Problem:
    """The labelled questions as arrays, and the rule as a point whose coordinates have unit priors."""

    def __init__(self, fitter: RuleFitter, rows: Sequence[Labelled]) -> None:
        self._fitter = fitter
        self._tags = shared_options([row.question for row in rows])
        orders = [self._order(row.question) for row in rows]
        self._set_scores(rows, orders)
        self._set_sizes(rows)
        self._closeness = np.zeros(self._scores.shape)
        self._mean_closeness = np.zeros(1)
        self._lines = np.zeros((len(rows) if self._tags else self._left.sum(), 0))
        self._mean_line = np.zeros(0)
        self._traits: dict[Trait, np.ndarray] = {}
        if fitter.similar_std:
            self._set_texts(rows, orders)
        counts = float(fitter.count_prior)
        width = self._lines.shape[1]
        self._stds = {name: np.full(1, _PRIOR_STDS[name]) for name in ("slope", "excluded")} | {
            "closeness": np.full(1, _PRIOR_STDS["closeness"] if self._tags else _TRAIT_STD),
            "traits": np.full(len(self._traits), _TRAIT_STD),
            "intercept": np.full(1, counts * _PRIOR_STDS["intercept"]),
            "right": np.full(_RIGHT_COUNTS, counts * _PRIOR_STDS["right"]),
            "wrong": np.full(_WRONG_COUNTS, counts * _PRIOR_STDS["wrong"]),
            "bias": np.full(len(self._tags), fitter.tag_biases * _PRIOR_STDS["bias"]),
            "directions": np.full(width * max(1, len(self._tags)), fitter.similar_std),
        }
        if fitter.base:
            self._hold_to_base()
        self._flat_stds = np.concatenate(list(self._stds.values()))
        self.size = len(self._flat_stds)

    def _hold_to_base(self) -> None:
        """A tag that is right in none of these questions must stay as the base rule has it."""
        self._stds["slope"] *= 0
        if self._tags:
            self._stds["bias"] *= self._gold.any(axis=0)
            for name in ("intercept", "right", "wrong"):
                self._stds[name] *= 0

    def _order(self, question: Question) -> np.ndarray:
        """Shared options are put in one order, so that a column is a tag. A tag that the question lacks has -1."""
        if not self._tags:
            return np.arange(len(question.options))
        return np.array([-1 if place is None else place for place in matching(self._tags, question.options)])

    def _set_scores(self, rows: Sequence[Labelled], orders: Sequence[np.ndarray]) -> None:
        pairs = list(zip(rows, orders, strict=True))
        judged = padded([order >= 0 for order in orders], 0.0) > 0
        scores = padded([np.array(row.tally.scores, dtype=float)[order] for row, order in pairs], np.nan)
        can_win_back = bool(self._tags and self._fitter.similar_std)
        self._excluded = np.isnan(scores) & judged & can_win_back
        self._left = (~np.isnan(scores) & judged) | self._excluded
        self._scores = np.nan_to_num(scores)
        gold = padded([np.isin(order, row.question.gold) for row, order in pairs], 0.0) > 0
        self._gold = gold & self._left

    def _set_sizes(self, rows: Sequence[Labelled]) -> None:
        weights = [
            (self._fitter.base or DecisionRule()).size_weights(len(row.question.options), left.sum(), row.tally.prior)
            for row, left in zip(rows, self._left, strict=True)
        ]
        self._weights = padded(weights, -np.inf)[:, : self._gold.sum(axis=1).max() + _SPARE_SIZES]
        sizes = np.arange(self._weights.shape[1])
        options = np.array([len(row.question.options) for row in rows])
        self._right = np.eye(_RIGHT_COUNTS)[np.minimum(sizes, _RIGHT_COUNTS - 1)]
        self._wrong = np.eye(_WRONG_COUNTS)[np.clip(options[:, None] - sizes, 0, _WRONG_COUNTS - 1)]

    def _set_texts(self, rows: Sequence[Labelled], orders: Sequence[np.ndarray]) -> None:
        """All is centred, so that it says nothing of how often an option is right."""
        texts = [(row.question, np.asarray(row.vectors), row.tally.scores) for row in rows]
        near = [vectors[1:] @ vectors[0] for _, vectors, _ in texts]
        closeness = padded([own[order] for own, order in zip(near, orders, strict=True)], 0.0)
        judged = padded([order >= 0 for order in orders], 0.0)
        self._mean_closeness = (
            (closeness * judged).sum(axis=0) / judged.sum(axis=0) if self._tags else closeness[self._left].mean()
        )
        self._closeness = closeness - self._mean_closeness
        lines = [lines_to_read(question, vectors, bool(self._tags)) for question, vectors, _ in texts]
        if not self._tags:
            lines = [own[left[: len(own)]] for own, left in zip(lines, self._left, strict=True)]
            found = [traits(question.options, vectors[1:], scores) for question, vectors, scores in texts]
            self._traits = {name: padded([own[name] for own in found], 0.0) for name in found[0]}
        self._lines = np.concatenate(lines, dtype=float)
        self._mean_line = self._lines.mean(axis=0)
        self._lines -= self._mean_line

    def _named(self, point: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(point * self._flat_stds, np.cumsum([len(each) for each in self._stds.values()])[:-1])
        named = dict(zip(self._stds, parts, strict=True))
        if self._tags:
            named["directions"] = named["directions"].reshape(len(self._tags), -1)
        return named | {"bias": self._levelled(named["bias"])}

    def _levelled(self, bias: np.ndarray) -> np.ndarray:
        return bias if self._fitter.count_prior or self._fitter.base or not self._tags else bias - bias.mean()

    def loss(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log-posterior, and its gradient."""
        named = self._named(point)
        scores = (1 + named["slope"]) * self._scores + self._excluded * (EXCLUDED_SCORE + named["excluded"])
        scores = scores + named["intercept"] + named["closeness"] * self._closeness
        if self._tags:
            scores += named["bias"] + self._lines @ named["directions"].T
        else:
            scores += sum(weight * each for weight, each in zip(named["traits"], self._traits.values(), strict=True))
            scores[self._left] += self._lines @ named["directions"]
        weights = self._weights + self._right @ named["right"] + self._wrong @ named["wrong"]
        likelihood, by_score, by_size = with_gradients(np.where(self._left, scores, -np.inf), weights, self._gold)
        gradients = {
            "slope": np.sum(by_score * self._scores),
            "excluded": np.sum(by_score * self._excluded),
            "closeness": np.sum(by_score * self._closeness),
            "intercept": np.sum(by_score),
            "right": by_size.sum(axis=0) @ self._right,
            "wrong": np.tensordot(by_size, self._wrong),
            "bias": self._levelled(by_score.sum(axis=0)[: len(self._tags)]),
            "directions": (by_score.T if self._tags else by_score[self._left]) @ self._lines,
            "traits": [np.sum(by_score * each) for each in self._traits.values()],
        }
        gradient = np.concatenate([np.ravel(gradients[name]) for name in self._stds]) * self._flat_stds
        return float(point @ point / 2 - likelihood), point - gradient

    def rule(self, point: np.ndarray) -> DecisionRule:
        named = self._named(point)
        fitter = self._fitter
        slope = 1 + named["slope"].item()
        closeness = named["closeness"].item()
        bias = named["bias"]
        similar = None
        if fitter.similar_std:
            centre = closeness * self._mean_closeness + named["directions"] @ self._mean_line
            similar = SimilarExamples(
                encoder=fitter.encoder,
                closeness=closeness,
                offset=0.0 if self._tags else -centre,
                by_option=dict(zip(map(name_of, self._tags), map(packed, named["directions"]), strict=False)),
                any_option="" if self._tags else packed(named["directions"]),
                traits=dict(zip(self._traits, named["traits"].tolist(), strict=True)),
            )
            bias = bias - centre
        counts = CountShift(right=named["right"].tolist(), wrong=named["wrong"].tolist())
        return DecisionRule(
            metric=fitter.metric,
            slope=slope,
            intercept=named["intercept"].item(),
            count_prior=counts if fitter.count_prior else None,
            option_bias=dict(zip(map(name_of, self._tags), bias.tolist(), strict=True)),
            similar=similar,
            excluded_score=(EXCLUDED_SCORE + named["excluded"].item()) / slope
            if self._tags and fitter.similar_std
            else None,
        )
