"""What a step returns: a verdict per option, which carries all that the path has found so far."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field, SkipValidation

from rexgot.programs.asking.windows import Window
from rexgot.programs.decision.calibration import Score
from rexgot.programs.decision.priors import ShippedPrior
from rexgot.programs.decision.rule import Scores
from rexgot.programs.graph import StepResult
from rexgot.programs.settings import Settings
from rexgot.signatures import Verdict


class Weighed(NamedTuple):
    """Where the options stand after a step. `scores` and `prior` are what the decision rule made that of.

    The probabilities are `calibrated` if the scores have a zero, and were weighed by a fit or were trained.
    """

    right: Sequence[bool]
    probabilities: Sequence[float]
    scores: Scores | None = None
    prior: ShippedPrior | None = None
    calibrated: bool = False

    def settled(self, settings: Settings) -> bool:
        """Whether one more step is unlikely to change the set."""
        nearest = min(abs(probability - settings.threshold) for probability in self.probabilities)
        return self.calibrated and settings.doubt is not None and nearest >= settings.doubt


class Trail(NamedTuple):
    """The steps of a path so far, how the last weighed the options, and what it `returned` of each."""

    steps: tuple[StepResult, ...]
    weighed: Weighed
    returned: tuple[bool, ...]
    skipped: tuple[str, ...] = ()


class WeighedVerdict(Verdict):
    """A step's result for one option. No model sees the added fields."""

    probability: float
    scores: SkipValidation[tuple[Score, ...]] = Field((), exclude=True, repr=False)
    window: SkipValidation[Window | None] = Field(None, exclude=True, repr=False)
    trail: SkipValidation[Trail | None] = Field(None, exclude=True, repr=False)


def trail_of(verdicts: Sequence[Verdict]) -> Trail | None:
    """The trail that these verdicts carry, if they are still one per option of it."""
    trail = next(filter(None, (getattr(verdict, "trail", None) for verdict in verdicts)), None)
    return trail if trail and len(trail.returned) == len(verdicts) else None


def steps_behind(*given: Sequence[Verdict]) -> tuple[StepResult, ...]:
    """Each step that led to any of these lists of verdicts, once."""
    trails = (trail for verdicts in given for each in verdicts if (trail := getattr(each, "trail", None)))
    return tuple({id(step): step for trail in trails for step in trail.steps}.values())
