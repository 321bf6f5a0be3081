"""How the steps' scores add up to a probability per option, with nothing fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Self

# No single reading counts for more than this many log-odds against the other options.
_SATURATION = 2.0
# A yes or no counts in absolute terms only beyond 90%: below that, it is mostly the prompt's bias.
_SURE = 2.2
_SURE_WEIGHT = 3.0
_SLOPE = 0.5


def sigmoid(log_odds: float) -> float:
    return 0.5 * (1 + math.tanh(log_odds / 2))


@dataclass(frozen=True)
class Evidence:
    """`relative` ranks the options against each other; `absolute` lets all of them, or none, be right."""

    relative: tuple[float, ...]
    absolute: tuple[float, ...]

    @classmethod
    def none(cls, options: int) -> Self:
        return cls((0.0,) * options, (0.0,) * options)

    def plus(self, log_odds: Sequence[float], weight: float, yes_no: bool) -> "Evidence":
        mean = fmean(log_odds)
        relative = [weight * _SATURATION * math.tanh((value - mean) / _SATURATION) for value in log_odds]
        # A lone option has no other to be ranked against.
        sure = _SURE if len(log_odds) > 1 else 0.0
        absolute = [_SURE_WEIGHT * math.copysign(max(0.0, abs(value) - sure), value) * yes_no for value in log_odds]
        return Evidence(_added(self.relative, relative), _added(self.absolute, absolute))

    def plus_trained(self, log_odds: Sequence[float], weight: float) -> "Evidence":
        """A fine-tuned step was trained to give log-odds, so they count as they are."""
        return Evidence(self.relative, _added(self.absolute, [weight * value / _SLOPE for value in log_odds]))

    @property
    def probabilities(self) -> list[float]:
        """One half falls midway between the mean and the median, so one standout does not push out a runner-up."""
        centre = (fmean(self.relative) + median(self.relative)) / 2
        return [
            sigmoid(_SLOPE * (relative - centre + absolute))
            for relative, absolute in zip(self.relative, self.absolute, strict=True)
        ]


def _added(first: Sequence[float], second: Sequence[float]) -> tuple[float, ...]:
    return tuple(one + other for one, other in zip(first, second, strict=True))
