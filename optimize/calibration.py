"""Fitting the decision rule to a program's probabilities."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from rexgot.programs.rule import CountPrior, DecisionRule, Metric, log_odds
from rexgot.question import Question

# A rule may sharpen or soften a program's ranking, but never reverse it.
_LEAST_SLOPE = 0.05


def fit_rule(
    questions: Sequence[Question], probabilities: Sequence[Sequence[float]], metric: Metric, count_prior: bool
) -> DecisionRule:
    """Platt scaling. Right and wrong options weigh the same, so only the count prior can learn how many are right."""
    prior = _count_prior(questions) if count_prior else None
    labels = [index in question.gold for question in questions for index in range(len(question.options))]
    if len(set(labels)) < 2:
        return DecisionRule(metric=metric, count_prior=prior)
    scores = np.concatenate([log_odds(each) for each in probabilities])
    model = LogisticRegression(class_weight="balanced").fit(scores[:, None], labels)
    slope = max(_LEAST_SLOPE, float(model.coef_[0, 0]))
    return DecisionRule(metric=metric, slope=slope, intercept=float(model.intercept_[0]), count_prior=prior)


def _count_prior(questions: Sequence[Question]) -> CountPrior:
    seen: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for question in questions:
        seen[len(question.options)][len(question.gold)] += 1
    return CountPrior(seen={options: dict(sorted(seen[options].items())) for options in sorted(seen)})
