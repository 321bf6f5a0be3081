"""A profile's fitted numbers, and how they turn the steps' scores into one per option."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from rexgot.programs.decision.priors import ShippedPrior
from rexgot.programs.decision.rule import Scores


class Score(NamedTuple):
    """What a model, known by its `profile`, made of one option under one template.

    `log_odds` are those of yes, or in a list the log-probability less the list's mean or its anchor's. `raw` is not
    centred. If fine-tuned weights gave it, `trained` is the number of steps that run on them and share its `weight`.
    One that `refines` corrects the option's first score, and need not cover the other options.
    """

    step: str
    template: str
    log_odds: float
    raw: float
    weight: float
    yes_no: bool
    trained: int
    profile: str
    anchored: bool = False
    refines: bool = False

    @property
    def has_zero(self) -> bool:
        return self.yes_no or self.anchored


class Column(NamedTuple):
    """One template's scores, by option, averaged over its samples. `score` is any one of them."""

    score: Score
    raw: dict[int, float]
    log_odds: dict[int, float]

    def centred(self, index: int) -> float:
        return self.raw[index] - sum(self.raw.values()) / len(self.raw)

    def features(self, index: int, first: "Column") -> tuple[float, float]:
        """What a fit weighs: the raw and the centred score or, for a refinement, it and the `first` score."""
        if not self.score.refines:
            return self.raw[index], self.centred(index)
        if index not in self.raw:
            return 0.0, 0.0
        if self.score.yes_no:
            return self.raw[index], first.raw[index]
        return self.centred(index), first.raw[index] - fmean(first.raw[each] for each in self.raw)

    def weighed(self, index: int, first: "Column", weights: Mapping[str, tuple[float, float]]) -> float:
        pairs = zip(weights.get(self.score.template, (0, 0)), self.features(index, first), strict=True)
        return self.score.weight * sum(weight * value for weight, value in pairs)


class Fit(BaseModel):
    """The weights of one set of templates."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    bias: float
    weights: dict[str, tuple[float, float]]
    prior: ShippedPrior


class Constants(BaseModel):
    """`benchmarks/fit_profile.py` writes the shipped ones. Without a fit, a score is the model's own log-odds of yes.

    Attributes:
        exclusion: A one-pass step I excludes the options below this probability, which keep their scores.
        keep: A step I that ranks a list keeps this many options, and any within `margin` of the best.
        fits: By `fit_name`.
        refinements: The weights of the templates that refine.
        plain_list_weight: Without a fit, what a list's ranking adds.
        plain_list_margin: With lists alone, an option is selected within this log-probability of the best.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    exclusion: float = 0.05
    keep: int = 6
    margin: float = 4.0
    fits: dict[str, Fit] = {}
    refinements: dict[str, tuple[float, float]] = {}
    plain_list_weight: float = 0.25
    plain_list_margin: float = 1.0

    def kept(self, logprobs: Mapping[int, float], at_least: int) -> list[int]:
        ranked = sorted(logprobs, key=lambda index: -logprobs[index])
        close = sum(logprobs[index] >= logprobs[ranked[0]] - self.margin for index in ranked)
        return sorted(ranked[: max(self.keep, at_least, close)])

    def scores(self, found: Sequence[Sequence[Score]], left: Collection[int]) -> tuple[Scores, ShippedPrior | None]:
        """From each option's scores so far, one for each of the options `left`, and the prior that goes with them."""
        every = columns({index: found[index] for index in left})
        refining = [column for column in every if column.score.refines]
        trained = [column for column in every if column.score.trained and not column.score.refines]
        frozen = [column for column in every if not (column.score.trained or column.score.refines)]
        # The weights were fitted on options that have others to be ranked against.
        fitted = len(found) > 1 and len({column.score.profile for column in frozen}) == 1
        fit = self.fits.get(fit_name(column.score.template for column in frozen)) if fitted else None
        # The trained steps that were not needed leave their weight to those that were.
        share = trained[0].score.trained / len({column.score.step for column in trained}) if trained else 0
        scores: list[float | None] = [None] * len(found)
        for index in left:
            score = share * sum(column.score.weight * column.log_odds[index] for column in trained)
            if fit:
                score += fit.bias * (not trained) + sum(each.weighed(index, each, fit.weights) for each in frozen)
            else:
                score += self._plain_score(index, frozen, anchored=bool(trained))
            scores[index] = score + sum(column.weighed(index, every[0], self.refinements) for column in refining)
        return scores, fit.prior if fit and not trained else None

    def _plain_score(self, index: int, frozen: Sequence[Column], anchored: bool) -> float:
        answers = [each.score.weight * each.raw[index] for each in frozen if each.score.yes_no]
        lists = [each for each in frozen if not each.score.yes_no]
        if answers or anchored:
            ranking = sum(each.score.weight * each.centred(index) for each in lists) / max(1, len(lists))
            return sum(answers) / max(1, len(answers)) + self.plain_list_weight * ranking
        return self.plain_list_margin + fmean(each.raw[index] - max(each.raw.values()) for each in lists)


def columns(scores: Mapping[int, Sequence[Score]]) -> list[Column]:
    """A column for each template that has read all of these options, or that refines some."""
    found: defaultdict[tuple[str, str], defaultdict[int, list[Score]]] = defaultdict(lambda: defaultdict(list))
    for index, own in scores.items():
        for score in own:
            found[score.step, score.template][index].append(score)
    return [
        Column(
            first,
            {index: fmean(each.raw for each in own) for index, own in by_option.items()},
            {index: fmean(each.log_odds for each in own) for index, own in by_option.items()},
        )
        for by_option in found.values()
        if (first := next(iter(by_option.values()))[0]).refines or len(by_option) == len(scores)
    ]


def fit_name(templates: Iterable[str]) -> str:
    return " + ".join(sorted(templates))
