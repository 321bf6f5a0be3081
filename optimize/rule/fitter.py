"""Fitting the decision rule to labelled questions.

Every parameter has a normal prior around "change nothing", so the rule moves only as far as the labels justify.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from rexgot.optimize.rule.likelihood import padded, with_gradients
from rexgot.option import matching, name_of
from rexgot.programs.decision.priors import ANY, CountShift, Metric, Select
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.decision.similar import SimilarExamples, lines_to_read, packed
from rexgot.programs.decision.wording import EXCLUDED_SCORE, Trait, traits
from rexgot.programs.graph import Graph
from rexgot.question import Question, shared_options

# The priors' standard deviations, in log-odds. Closeness is a cosine, whose values differ by about a tenth.
_SPREADS = {"slope": 0.3, "intercept": 1.0, "excluded": 1.5, "closeness": 10.0, "bias": 1.0, "right": 1.0, "wrong": 2.0}
# Where options vary, that of each trait and of closeness.
_TRAIT_SPREAD = 1.3
_RIGHT_COUNTS, _WRONG_COUNTS = 5, 4
# A rule may soften a program's ranking, but never reverse it.
_LEAST_SLOPE = 0.05
# Sets far larger than any gold one add nothing to the likelihood but time.
_SPARE_SIZES = 8


class Labelled(NamedTuple):
    """A labelled question, what a program made of it, and the sentence vectors of its dialogue and options."""

    question: Question
    graph: Graph
    vectors: np.ndarray | None = None

    def decided(self, rule: DecisionRule, select: Select) -> tuple[list[int], float]:
        """The rule's answer, and the probability that it gives the gold set."""
        scores, prior = rule.adjusted(self.graph.scores or [], self.question, self.vectors), self.graph.prior
        return rule.decide(scores, prior, select)[0], rule.chance(scores, self.question.gold, prior, select)


@dataclass(frozen=True)
class RuleFitter:
    """Without `count_prior` nothing shifts all the scores alike, since that would learn how many are right.

    `trust` is the prior's spread for the directions of similar examples. At zero, they are not read.
    """

    metric: Metric
    count_prior: bool
    encoder: str = ""
    trust: float = 0.0

    def fit(self, rows: Sequence[Labelled]) -> DecisionRule:
        problem = _Problem(self, rows)
        bounds = [((_LEAST_SLOPE - 1) / _SPREADS["slope"], None)] + [(None, None)] * (problem.size - 1)
        best = minimize(problem.loss, np.zeros(problem.size), jac=True, bounds=bounds, options={"ftol": 1e-6})
        return problem.rule(best.x)


class _Problem:
    """The labelled questions as arrays, and the rule as a point whose coordinates have unit priors."""

    def __init__(self, fitter: RuleFitter, rows: Sequence[Labelled]) -> None:
        self._fitter, self._tags = fitter, shared_options([row.question for row in rows])
        # Shared options are put in one order, so that a column is a tag. A row that lacks a tag has -1.
        orders = [
            np.array(
                [-1 if at is None else at for at in matching(self._tags, row.question.options)]
                or range(len(row.question.options))
            )
            for row in rows
        ]
        pairs, judged = list(zip(rows, orders, strict=True)), padded([order >= 0 for order in orders], 0.0) > 0
        scores = padded([np.array(row.graph.scores, dtype=float)[order] for row, order in pairs], np.nan)
        self._excluded = np.isnan(scores) & judged & bool(self._tags and fitter.trust)
        self._left = (~np.isnan(scores) & judged) | self._excluded
        self._scores = np.nan_to_num(scores)
        self._gold = (padded([np.isin(order, row.question.gold) for row, order in pairs], 0.0) > 0) & self._left
        self._set_sizes(rows)
        self._closeness, self._mean_closeness = np.zeros(scores.shape), np.zeros(1)
        self._lines, self._mean_line = np.zeros((len(rows) if self._tags else self._left.sum(), 0)), np.zeros(0)
        self._traits: dict[Trait, np.ndarray] = {}
        if fitter.trust:
            self._set_texts(rows, orders)
        counts, width = float(fitter.count_prior), self._lines.shape[1]
        self._spreads = {name: np.full(1, _SPREADS[name]) for name in ("slope", "excluded")} | {
            "closeness": np.full(1, _SPREADS["closeness"] if self._tags else _TRAIT_SPREAD),
            "traits": np.full(len(self._traits), _TRAIT_SPREAD),
            "intercept": np.full(1, counts * _SPREADS["intercept"]),
            "right": np.full(_RIGHT_COUNTS, counts * _SPREADS["right"]),
            "wrong": np.full(_WRONG_COUNTS, counts * _SPREADS["wrong"]),
            "bias": np.full(len(self._tags), _SPREADS["bias"]),
            "directions": np.full(width * max(1, len(self._tags)), fitter.trust),
        }
        self._spread = np.concatenate(list(self._spreads.values()))
        self.size = len(self._spread)

    def _set_sizes(self, rows: Sequence[Labelled]) -> None:
        weights = [
            DecisionRule().terms(
                [0.0 if at < left.sum() else None for at in range(len(row.question.options))], row.graph.prior, ANY
            )[2]
            for row, left in zip(rows, self._left, strict=True)
        ]
        self._weights = padded(weights, -np.inf)[:, : self._gold.sum(axis=1).max() + _SPARE_SIZES]
        sizes, options = np.arange(self._weights.shape[1]), np.array([len(row.question.options) for row in rows])
        self._right = np.eye(_RIGHT_COUNTS)[np.minimum(sizes, _RIGHT_COUNTS - 1)]
        self._wrong = np.eye(_WRONG_COUNTS)[np.clip(options[:, None] - sizes, 0, _WRONG_COUNTS - 1)]

    def _set_texts(self, rows: Sequence[Labelled], orders: Sequence[np.ndarray]) -> None:
        """All is centred, so that it says nothing of how often an option is right."""
        texts = [(row.question, np.asarray(row.vectors), row.graph.scores or []) for row in rows]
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
        parts = np.split(point * self._spread, np.cumsum([len(each) for each in self._spreads.values()])[:-1])
        named = dict(zip(self._spreads, parts, strict=True))
        if self._tags:
            named["directions"] = named["directions"].reshape(len(self._tags), -1)
        return named | {"bias": self._levelled(named["bias"])}

    def _levelled(self, bias: np.ndarray) -> np.ndarray:
        return bias if self._fitter.count_prior or not self._tags else bias - bias.mean()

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
        gradient = np.concatenate([np.ravel(gradients[name]) for name in self._spreads]) * self._spread
        return float(point @ point / 2 - likelihood), point - gradient

    def rule(self, point: np.ndarray) -> DecisionRule:
        named, fitter, similar = self._named(point), self._fitter, None
        slope, closeness, bias = 1 + named["slope"].item(), named["closeness"].item(), named["bias"]
        if fitter.trust:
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
            excluded_score=(EXCLUDED_SCORE + named["excluded"].item()) / slope if self._tags and fitter.trust else None,
        )
