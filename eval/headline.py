"""What the scores are called, which one leads, and what a difference between two runs amounts to."""

from collections.abc import Sequence
from typing import NamedTuple

from rexgot.eval.statistics import Estimates, differing_dialogues, paired_difference
from rexgot.inference.records import Record
from rexgot.question import Question

METRIC_NAMES = {"f1": "F1", "em": "EM", "micro_f1": "F1 of yes"}
METRICS_NOTE = (
    "The F1 of yes scores the selected options against the right ones. F1 is its mean with the F1 of no, "
    "and EM is the share of answers that are exactly right."
)
# A fair coin falls on one side five times running more often than once in twenty.
_FEWEST_TO_TELL = 6


def metrics_in_order(on_tags: bool) -> list[str]:
    """Most tags are wrong for any one row, so F1, which counts each right no, is high even if nothing is found."""
    return ["micro_f1", "em", "f1"] if on_tags else ["f1", "em", "micro_f1"]


def headline(on_tags: bool) -> list[str]:
    """The two metrics for a place that has no room for all."""
    return metrics_in_order(on_tags)[:2]


class Difference(NamedTuple):
    """One run minus another. `differing` counts the dialogues that they answered differently, if that is known."""

    estimates: Estimates
    differing: int | None

    @classmethod
    def of(cls, questions: Sequence[Question], ours: Sequence[Record], theirs: Sequence[Record]) -> "Difference":
        return cls(paired_difference(questions, ours, theirs), differing_dialogues(questions, ours, theirs))

    def sentence(self, name: str, other: str, on_tags: bool) -> str:
        """Which run is ahead on the leading metric, and whether by more than noise."""
        name = f"“{name}”"
        other = f"“{other}”"
        if not self.estimates:
            return f"No question was answered by both {name} and {other}."
        if self.differing == 0:
            return f"{name} gives the same answers as {other}."
        metric = next(each for each in metrics_in_order(on_tags) if each in self.estimates)
        estimate = self.estimates[metric]
        gap = f"{abs(estimate.value):.1f}"
        if gap == "0.0":
            standing = f"{name} is level with {other} on {METRIC_NAMES[metric]}"
        else:
            side = "ahead of" if estimate.value > 0 else "behind"
            standing = f"{name} is {gap} points of {METRIC_NAMES[metric]} {side} {other}"
        interval = f"its 95% interval, {estimate.low:+.1f} to {estimate.high:+.1f},"
        if estimate.low <= 0 <= estimate.high:
            return f"{standing}. The difference is within noise: {interval} includes 0."
        if self.differing is not None and self.differing < _FEWEST_TO_TELL:
            return f"{standing}. The difference is within noise: they differ on only {self.differing} of the dialogues."
        return f"{standing}. The difference is beyond noise: {interval} leaves out 0."
