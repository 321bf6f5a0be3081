"""The decision rule's constants, and how they turn readings into a score per option."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from rexgot.decision.priors import ShippedPrior
from rexgot.decision.rule import Scores
from rexgot.question import MAX_OPTIONS

SHIPPED_FILE = "rule-2.json"


class Reading(NamedTuple):
    """What `model` made of one option under one template.

    `log_odds` are those of yes, or in a list the log-probability less the list's mean or its anchor's. `raw` is not
    centred. If fine-tuned weights gave it, `trained` is the number of steps that run on them and share its `weight`.
    """

    step: str
    template: str
    log_odds: float
    raw: float
    weight: float
    yes_no: bool
    trained: int
    model: str
    anchored: bool = False

    @property
    def has_zero(self) -> bool:
        return self.yes_no or self.anchored


class _Constants(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Fit(_Constants):
    """The weights of one set of readings: per template, on the raw reading and on it less the question's mean."""

    bias: float
    weights: dict[str, tuple[float, float]]
    prior: ShippedPrior


class ModelConstants(_Constants):
    """Step I keeps the best `keep` options, and any within `margin` of the best. `fits` are keyed by `fit_name`."""

    keep: int
    margin: float
    fits: dict[str, Fit] = {}

    def kept(self, logprobs: Mapping[int, float], at_least: int) -> list[int]:
        ranked = sorted(logprobs, key=lambda index: -logprobs[index])
        close = sum(logprobs[index] >= logprobs[ranked[0]] - self.margin for index in ranked)
        return sorted(ranked[: max(self.keep, at_least, close)])


class RuleConstants(_Constants):
    """All the numbers of the rule. `benchmarks/fit_rule.py` writes the shipped ones, and a saved program keeps its own.

    Attributes:
        models: By hub id. One that has no fit for some readings borrows that of `lender`.
        plain: For any other model, which has no fit and no prior: its score is the mean log-odds of its own yes.
        plain_list_weight: What a list's ranking adds to that.
        plain_list_margin: With lists alone, an option is selected within this log-probability of the best.
        longest_list: More options than this are read in several lists.
    """

    name: str
    version: int
    fitted_on: str
    models: dict[str, ModelConstants]
    lender: str
    plain: ModelConstants
    plain_list_weight: float
    plain_list_margin: float
    longest_list: int

    def of(self, model: str) -> ModelConstants:
        return self.models.get(model, self.plain)

    def keeping_all(self) -> "RuleConstants":
        """A copy under which step I excludes nothing."""
        return self.model_copy(update={"models": {}, "plain": ModelConstants(keep=MAX_OPTIONS, margin=0)})

    def scores(
        self, readings: Sequence[Sequence[Reading]], left: Collection[int]
    ) -> tuple[Scores, ShippedPrior | None]:
        """From each option's readings, the scores of the options `left`, and the prior that goes with them."""
        columns = features({index: readings[index] for index in left})
        trained = [column for column in columns if column.reading.trained]
        frozen = [column for column in columns if not column.reading.trained]
        # The weights were fitted on options that have others to be ranked against.
        fit = self._fit([column.reading for column in frozen]) if len(readings) > 1 else None
        scores: list[float | None] = [None] * len(readings)
        # The trained steps that were not needed leave their weight to those that were.
        share = trained[0].reading.trained / len({column.reading.step for column in trained}) if trained else 0
        for index in left:
            score = share * sum(column.reading.weight * column.log_odds[index] for column in trained)
            if fit:
                score += fit.bias * (not trained) + sum(column.weighed(index, fit) for column in frozen)
            else:
                score += self._plain_score(index, frozen, anchored=bool(trained))
            scores[index] = score
        return scores, fit.prior if fit and not trained else None

    def _fit(self, readings: Sequence[Reading]) -> Fit | None:
        models, name = {reading.model for reading in readings}, fit_name(each.template for each in readings)
        if len(models) != 1 or (own := self.models.get(models.pop())) is None:
            return None
        return own.fits.get(name) or self.of(self.lender).fits.get(name)

    def _plain_score(self, index: int, columns: Sequence["Column"], anchored: bool) -> float:
        answers = [each.reading.weight * each.raw[index] for each in columns if each.reading.yes_no]
        lists = [each for each in columns if not each.reading.yes_no]
        if answers or anchored:
            ranking = sum(each.reading.weight * each.centred(index) for each in lists) / max(1, len(lists))
            return sum(answers) / max(1, len(answers)) + self.plain_list_weight * ranking
        return self.plain_list_margin + fmean(each.raw[index] - max(each.raw.values()) for each in lists)


class Column(NamedTuple):
    """One template's readings, by option, averaged over its samples. `reading` is any one of them."""

    reading: Reading
    raw: dict[int, float]
    log_odds: dict[int, float]

    def centred(self, index: int) -> float:
        return self.raw[index] - fmean(self.raw.values())

    def weighed(self, index: int, fit: Fit) -> float:
        on_raw, on_centred = fit.weights[self.reading.template]
        return self.reading.weight * (on_raw * self.raw[index] + on_centred * self.centred(index))


def features(readings: Mapping[int, Sequence[Reading]]) -> list[Column]:
    """A column for each template that has read all of these options."""
    found: defaultdict[tuple[str, str], defaultdict[int, list[Reading]]] = defaultdict(lambda: defaultdict(list))
    for index, own in readings.items():
        for reading in own:
            found[reading.step, reading.template][index].append(reading)
    return [
        Column(
            next(iter(by_option.values()))[0],
            {index: fmean(each.raw for each in own) for index, own in by_option.items()},
            {index: fmean(each.log_odds for each in own) for index, own in by_option.items()},
        )
        for by_option in found.values()
        if len(by_option) == len(readings)
    ]


def fit_name(templates: Iterable[str]) -> str:
    return " + ".join(sorted(templates))


@cache
def shipped() -> RuleConstants:
    return RuleConstants.model_validate_json(files("rexgot.decision").joinpath(SHIPPED_FILE).read_bytes())
