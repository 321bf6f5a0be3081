"""What is believed of the number of right options, before any is read."""

import math
import re
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

Metric = Literal["em", "f1"]


class Select(NamedTuple):
    """How many options may be right: from `fewest` to `most`, or a number in `also`."""

    fewest: int = 0
    most: float = math.inf
    also: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: str | None) -> "Select":
        match = re.fullmatch(r"(\d{1,3})(?:(\+)|-(\d{1,3}))?", "0+" if text in (None, "any") else str(text))
        if not match or int(match[1]) > int(match[3] or match[1]):
            raise ValueError(f"{text!r} is no number of options; write it as 1, 0-2, 2+ or any")
        return cls(int(match[1]), math.inf if match[2] else int(match[3] or match[1]))

    def allows(self, count: int) -> bool:
        return self.fewest <= count <= self.most or count in self.also


ANY = Select()


class ShippedPrior(BaseModel):
    """Log-weights of 0, 1, 2... `right` options, plus those of 0, 1, 2... `wrong` ones. The last stands for any more.

    Step I narrows a longer list down, so a question counts as having at most `longest` options, or those left.
    `metric` is what the answer maximises under this prior, until a learned rule says otherwise.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    right: list[float]
    wrong: list[float]
    longest: int
    metric: Metric = "f1"

    def log_weights(self, options: int, left: int) -> np.ndarray:
        sizes = np.arange(left + 1)
        weights = np.take(self.right, sizes, mode="clip")
        # Of two options, both are often right or wrong.
        if options > 2:
            weights = weights + np.take(self.wrong, options - sizes, mode="clip")
        return weights - _log_sets(max(min(options, self.longest), left), left)


class CountTable(BaseModel):
    """The log-weight of one set of each size, by the number of options. It replaces the shipped prior."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    by_options: dict[int, list[float]]

    def log_weights(self, options: int, left: int) -> np.ndarray:
        return np.take(self.by_options.get(options, [0.0]), np.arange(left + 1), mode="clip")


class CountShift(BaseModel):
    """What labels add to the log-weights of 0, 1, 2... `right` and `wrong` options. The last stands for any more."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    right: list[float]
    wrong: list[float]

    def log_weights(self, options: int, left: int) -> np.ndarray:
        sizes = np.arange(left + 1)
        return np.take(self.right, sizes, mode="clip") + np.take(self.wrong, options - sizes, mode="clip")


def _log_sets(options: int, largest: int) -> np.ndarray:
    return np.array([math.log(math.comb(options, size)) for size in range(largest + 1)])
