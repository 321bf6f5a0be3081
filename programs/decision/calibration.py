"""A model's calibration: the fitted numbers that turn all the evidence on an option into one score."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from rexgot.programs.decision.priors import ShippedPrior
from rexgot.programs.evidence import Evidence, EvidenceByOption, Scores, Source


class Column(NamedTuple):
    """One template's evidence by option, averaged over its samples."""

    source: Source
    uncentred: dict[int, float]
    scores: dict[int, float]

    def centred(self, index: int) -> float:
        return self.uncentred[index] - fmean(self.uncentred.values())

    def features(self, index: int, first: "Column") -> tuple[float, float]:
        """The uncentred and the centred score. A refinement has its own score, and the `first` one that it corrects."""
        if self.source.role != "refines":
            return self.uncentred[index], self.centred(index)
        if index not in self.uncentred:
            return 0.0, 0.0
        if self.source.per_option:
            return self.uncentred[index], first.uncentred[index]
        mean_of_listed = fmean(first.uncentred[listed] for listed in self.uncentred)
        return self.centred(index), first.uncentred[index] - mean_of_listed

    def weighed(self, index: int, first: "Column", weights: Mapping[str, tuple[float, float]]) -> float:
        """`weights` has, by template, one for each of the two features."""
        pairs = zip(weights.get(self.source.template, (0, 0)), self.features(index, first), strict=True)
        return self.source.weight * sum(weight * feature for weight, feature in pairs)


class StepWeights(BaseModel):
    """The weights of some templates that are read together, and the prior that was fitted with them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    bias: float
    weights: dict[str, tuple[float, float]]
    prior: ShippedPrior


class Weighing(NamedTuple):
    """`fitted` says whether the scores were weighed by fitted numbers, or come from fine-tuned weights."""

    scores: Scores
    prior: ShippedPrior | None
    fitted: bool


class Calibration(BaseModel):
    """Without `step_weights` for the templates that were read, a score is the model's own log-odds of yes.

    Attributes:
        exclusion: A one-pass step I excludes the options below this probability, which keep their scores.
        relative_exclusion: It also excludes those below this share of the options' mean probability.
        keep: A step I that ranks a list keeps this many options, and any within `margin` of the best.
        step_weights: By `templates_key`.
        refinements: The weights of the templates that refine.
        plain_list_weight: Without step weights, what a list's ranking adds.
        plain_list_margin: With lists alone, an option is selected within this log-probability of the best.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    exclusion: float = 0.05
    relative_exclusion: float = 0.0
    keep: int = 6
    margin: float = 4.0
    step_weights: dict[str, StepWeights] = {}
    refinements: dict[str, tuple[float, float]] = {}
    plain_list_weight: float = 0.25
    plain_list_margin: float = 1.0

    def kept(self, logprobs: Mapping[int, float], at_least: int) -> list[int]:
        ranked = sorted(logprobs, key=lambda index: -logprobs[index])
        close = sum(logprobs[index] >= logprobs[ranked[0]] - self.margin for index in ranked)
        return sorted(ranked[: max(self.keep, at_least, close)])

    def weigh(self, evidence: EvidenceByOption, options: int) -> Weighing:
        """A score for each of a question's options. One that is not in `evidence` gets None."""
        every = columns(evidence)
        scoring = [column for column in every if column.source.role == "scores"]
        tuned = [column for column in scoring if column.source.fine_tuned]
        untuned = [column for column in scoring if not column.source.fine_tuned]
        # The weights were fitted on options that have others to be ranked against.
        fitted = self._step_weights_of(untuned) if options > 1 else None

        def score(index: int) -> float:
            if fitted:
                total = sum(column.weighed(index, column, fitted.weights) for column in untuned)
                total += 0.0 if tuned else fitted.bias
            else:
                total = self._plain_score(index, untuned, beside_tuned=bool(tuned))
            return total + _mean_over_steps(index, tuned) + self._corrections(index, every, scoring)

        scores = [score(index) if index in evidence else None for index in range(options)]
        return Weighing(scores, prior=fitted.prior if fitted and not tuned else None, fitted=bool(fitted or tuned))

    def _step_weights_of(self, read: Sequence[Column]) -> StepWeights | None:
        if len({column.source.profile for column in read}) != 1:
            return None
        return self.step_weights.get(templates_key(column.source.template for column in read))

    def _plain_score(self, index: int, read: Sequence[Column], beside_tuned: bool) -> float:
        answers = [column.source.weight * column.uncentred[index] for column in read if column.source.per_option]
        lists = [column for column in read if not column.source.per_option]
        if lists and not answers and not beside_tuned:
            below_best = [column.uncentred[index] - max(column.uncentred.values()) for column in lists]
            return self.plain_list_margin + fmean(below_best)
        rankings = [column.source.weight * column.centred(index) for column in lists]
        return fmean(answers or [0.0]) + self.plain_list_weight * fmean(rankings or [0.0])

    def _corrections(self, index: int, every: Sequence[Column], scoring: Sequence[Column]) -> float:
        """What the refining steps, and a user's own, add to an option's score."""
        total = 0.0
        for column in every:
            if column.source.role == "refines":
                total += column.weighed(index, scoring[0], self.refinements)
            elif column.source.role == "adds":
                total += column.source.weight * column.scores.get(index, 0.0)
        return total


def _mean_over_steps(index: int, read: Sequence[Column]) -> float:
    steps = {column.source.step for column in read}
    return sum(column.source.weight * column.scores[index] for column in read) / max(1, len(steps))


def columns(evidence: EvidenceByOption) -> list[Column]:
    """A column for each template that has scored all of these options, or that corrects some."""
    by_source: defaultdict[Source, defaultdict[int, list[Evidence]]] = defaultdict(lambda: defaultdict(list))
    for index, readings in evidence.items():
        for reading in readings:
            by_source[reading.source][index].append(reading)
    return [
        Column(
            source,
            uncentred={index: fmean(each.uncentred for each in own) for index, own in by_option.items()},
            scores={index: fmean(each.score for each in own) for index, own in by_option.items()},
        )
        for source, by_option in by_source.items()
        if source.role != "scores" or len(by_option) == len(evidence)
    ]


def templates_key(templates: Iterable[str]) -> str:
    return " + ".join(sorted(templates))
