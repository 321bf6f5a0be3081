"""The decision rule: what labels teach about turning scores into a set."""

import math
from collections.abc import Mapping, Sequence
from operator import not_

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rexgot.option import matching
from rexgot.programs.decision.priors import ANY, CountShift, CountTable, Metric, Select, ShippedPrior
from rexgot.programs.decision.sets import SetDistribution
from rexgot.programs.decision.similar import SimilarExamples
from rexgot.programs.evidence import Scores
from rexgot.question import Question


class DecisionRule(BaseModel):
    """With its defaults, it changes nothing.

    Attributes:
        metric: The answer is the set for which this is expected to be highest.
        slope: Scales the scores, and `intercept` shifts them.
        count_prior: How many options tend to be right.
        option_bias: By an option's name, if every labelled question had the same options.
        untaught: The tags that no labelled question had right. They are decided as they would be with no labels.
        similar: One more reading, from the labelled examples.
        excluded_score: With this, an option that step I excluded has a score, so that `similar` can bring it back.
        avoids_empty: Whether the answer is empty only where that is more likely than not. A few labels leave hard
            options about equally likely, and the empty set would then beat each of them.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    metric: Metric = "em"
    slope: float = 1.0
    intercept: float = 0.0
    count_prior: CountTable | CountShift | None = None
    option_bias: dict[str, float] = {}
    untaught: list[str] = Field([], exclude_if=not_)
    similar: SimilarExamples | None = None
    excluded_score: float | None = None
    avoids_empty: bool = False

    def learned_names(self, options: Sequence[str]) -> list[str | None]:
        """For each option, the name under which it was learned, if it was."""
        names = list(self.option_bias)
        if not names:
            return [None] * len(options)
        return [None if place is None else names[place] for place in matching(options, names)]

    def adjusted(self, scores: Scores, question: Question, vectors: np.ndarray | None = None) -> Scores:
        """The scores with what was learned of these options. `vectors` are those that `similar` reads."""
        names = self.learned_names(question.options)
        additions = np.array([self.option_bias[name] if name else 0.0 for name in names])
        if self.similar and vectors is not None:
            additions += self.similar.read(question, vectors, scores, names)
        adjusted: list[float | None] = []
        for name, score, addition in zip(names, scores, additions, strict=True):
            if name and score is None:
                score = self.excluded_score
            adjusted.append(None if score is None else float(score + addition / self.slope))
        return adjusted

    def distribution(
        self, scores: Mapping[int, float | None], prior: ShippedPrior | None = None, select: Select = ANY
    ) -> SetDistribution:
        """The probability of each set of these options. One without a score is in no set."""
        left = {index: score for index, score in scores.items() if score is not None}
        scaled = self.slope * np.array(list(left.values()), dtype=float) + self.intercept
        return SetDistribution(list(left), scaled, self.size_weights(len(scores), len(left), prior, select))

    def size_weights(self, options: int, left: int, prior: ShippedPrior | None, select: Select = ANY) -> np.ndarray:
        """The log-weight of one set of each size, if `left` of the options have a score."""
        weights = np.zeros(left + 1)
        if prior and not isinstance(self.count_prior, CountTable):
            weights += prior.log_weights(options, left)
        if self.count_prior:
            weights += self.count_prior.log_weights(options, left)
        select = select._replace(fewest=min(select.fewest, left))
        return np.where([select.allows(size) for size in range(left + 1)], weights, -np.inf)


def sigmoid(value: float) -> float:
    return 0.5 * (1 + math.tanh(value / 2))


def log_odds(probabilities: Sequence[float], least: float = 1e-3) -> list[float]:
    """No probability is taken to be nearer than `least` to 0 or 1."""
    clipped = np.clip(probabilities, least, 1 - least)
    return list(np.log(clipped / (1 - clipped)).tolist())
