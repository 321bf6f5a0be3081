"""The rule of format version 1, which selects about half of the options. Programs stored with it keep it."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from rexgot.decision.constants import Reading

# No single step counts for more than this many log-odds against the other options.
_SATURATION = 2.0
# A yes or no counts in absolute terms only beyond 90%, and then threefold: below that, it is mostly the prompt's bias.
_SURE, _SURE_WEIGHT = 2.2, 3.0
# Log-odds for each unit of summed evidence.
_SLOPE = 0.5
# Steps I and III both rank a list, so step II counts double.
_STEP_WEIGHTS = {"analyse": 2.0}


def sigmoid(log_odds: float) -> float:
    return 0.5 * (1 + math.tanh(log_odds / 2))


def probabilities(readings: Sequence[Sequence[Reading]]) -> list[float]:
    """From each option's readings. One half falls midway between the mean and the median of the ranking evidence."""
    relative, absolute = [0.0] * len(readings), [0.0] * len(readings)
    # A lone option has no other to be ranked against.
    sure = _SURE if len(readings) > 1 else 0.0
    for step, kind in {reading.step: reading for reading in readings[0]}.items():
        values = [fmean(reading.log_odds for reading in own if reading.step == step) for own in readings]
        weight, mean = kind.weight * _STEP_WEIGHTS.get(step, 1.0), fmean(values)
        for index, value in enumerate(values):
            if kind.trained:
                absolute[index] += kind.weight * value / _SLOPE
                continue
            relative[index] += weight * _SATURATION * math.tanh((value - mean) / _SATURATION)
            absolute[index] += kind.yes_no * _SURE_WEIGHT * math.copysign(max(0.0, abs(value) - sure), value)
    centre = (fmean(relative) + median(relative)) / 2
    return [sigmoid(_SLOPE * (rank - centre + level)) for rank, level in zip(relative, absolute, strict=True)]
