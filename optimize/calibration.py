"""Fitting the decision rule to labelled questions, by the likelihood of their right sets."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from rexgot.decision.rule import ANY, CountPrior, DecisionRule, Metric, log_sums_by_size
from rexgot.programs.graph import Graph
from rexgot.question import Question

# A rule may sharpen or soften a program's ranking, but never reverse it.
_SLOPES = (0.05, 10.0)
# The penalty on the squared distance from the unchanged scores, which holds the rule there on few labels.
_SHRINKAGE = 0.25


def fit_rule(questions: Sequence[Question], graphs: Sequence[Graph], metric: Metric, count_prior: bool) -> DecisionRule:
    """Without `count_prior` the scores are only scaled, since a shift would learn how many options are right."""
    rule = DecisionRule(metric=metric, count_prior=_count_prior(questions) if count_prior else None)
    terms = [rule.terms(graph.scores or [], graph.prior, ANY) for graph in graphs]
    scores, weights = padded([each[1] for each in terms], 0.0), padded([each[2] for each in terms], -np.inf)
    left = padded([np.ones(len(each[0])) for each in terms], 0.0) > 0
    gold = padded([np.isin(each[0], question.gold) for each, question in zip(terms, questions, strict=True)], 0.0) > 0

    def loss(point: np.ndarray) -> float:
        scaled = np.where(left, point[0] * scores + point[1], -np.inf)
        return float(_SHRINKAGE * np.sum((point - (1, 0)) ** 2) - log_likelihoods(scaled, weights, gold).sum())

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[_SLOPES, (None, None) if count_prior else (0, 0)]).x
    return rule.model_copy(update={"slope": float(slope), "intercept": float(intercept)})


def log_likelihoods(scores: np.ndarray, size_weights: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Each question's log-probability of its gold set, among the options that step I left."""
    own = np.where(gold, scores, 0).sum(axis=1) + size_weights[np.arange(len(gold)), gold.sum(axis=1)]
    return own - np.logaddexp.reduce(size_weights + log_sums_by_size(scores), axis=1)


def padded(rows: Sequence[np.ndarray], filler: float) -> np.ndarray:
    """Rows of unequal length as one array."""
    table = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), filler)
    for place, row in enumerate(rows):
        table[place, : len(row)] = row
    return table


def _count_prior(questions: Sequence[Question]) -> CountPrior:
    seen: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for question in questions:
        seen[len(question.options)][len(question.gold)] += 1
    return CountPrior(seen={options: dict(sorted(seen[options].items())) for options in sorted(seen)})
