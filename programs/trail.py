"""The trail of a path: all that its steps have found so far. It travels from step to step inside their verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from pydantic import Field

from rexgot.programs.decision.priors import ShippedPrior
from rexgot.programs.evidence import Evidence, EvidenceByOption, Scores
from rexgot.programs.graph import StepResult
from rexgot.signatures import Verdict


class Standing(NamedTuple):
    """Where the options stand after a step. Written verdicts have no `scores`.

    Attributes:
        calibrated: Whether the probabilities can be trusted to say that a question is settled.
        lacks_calibration: Whether the profile has no fitted weights for the templates that were read.
    """

    right: Sequence[bool]
    probabilities: Sequence[float]
    scores: Scores | None = None
    prior: ShippedPrior | None = None
    calibrated: bool = False
    lacks_calibration: bool = False

    def is_settled(self, threshold: float, doubt: float | None) -> bool:
        """Whether one more step is unlikely to change the set."""
        if doubt is None or not self.calibrated:
            return False
        return all(abs(probability - threshold) >= doubt for probability in self.probabilities)


@dataclass(frozen=True, eq=False)
class Trail:
    """What a path has found about `options`.

    Attributes:
        right: The latest verdicts. They differ from the standing after step I, where right means kept.
        skipped: The names of the steps that asked nothing.
        overruled: The options whose verdict is the caller's own, and not the last step's.
    """

    options: Sequence[str]
    right: Sequence[bool]
    standing: Standing
    evidence: EvidenceByOption = field(default_factory=dict)
    steps: tuple[StepResult, ...] = ()
    skipped: tuple[str, ...] = ()
    overruled: frozenset[int] = frozenset()

    def first_score(self, index: int) -> Evidence | None:
        """The evidence that later steps refine."""
        return next((each for each in self.evidence.get(index, ()) if each.source.role == "scores"), None)

    @property
    def vetoed(self) -> set[int]:
        """The options that the caller has ruled out."""
        return {index for index in self.overruled if not self.right[index]}

    def verdicts(self, reasons: Sequence[str]) -> list["Finding"]:
        described = zip(self.options, self.right, reasons, self.standing.probabilities, strict=True)
        return [
            Finding(option=option, right=right, reason=reason, probability=probability, trail=self)
            for option, right, reason, probability in described
        ]

    def led_to(self, other: Self) -> bool:
        """Whether `other` went on from this trail."""
        own = {id(step) for step in self.steps}
        others = {id(step) for step in other.steps}
        if own == others:
            return len(self.skipped) < len(other.skipped)
        return bool(own) and own < others


class Finding(Verdict):
    """A verdict as a step returns it, with the `Trail` behind it. No model sees the added fields."""

    probability: float
    trail: Any = Field(exclude=True, repr=False)


def trail_of(verdicts: Sequence[Verdict], options: Sequence[str]) -> Trail:
    """The trail behind some verdicts. Only here is it worked out what a caller has changed in them.

    Verdicts that the caller made, or picked from a longer list, have no steps behind them.
    """
    right = [verdict.right for verdict in verdicts]
    carried: list[Trail] = [verdict.trail for verdict in verdicts if isinstance(verdict, Finding)]
    trail = next((each for each in carried if list(each.options) == list(options)), None)
    if trail is None:
        certain = Standing(right, [float(each) for each in right])
        return Trail(options, right, certain, overruled=frozenset(range(len(right))))
    overruled = frozenset(index for index, each in enumerate(right) if each != trail.right[index])
    return replace(trail, right=right, overruled=overruled)


def joined(trails: Sequence[Trail]) -> Trail:
    """The latest of a step's inputs, with the steps and the evidence of them all."""
    latest = [trail for trail in trails if not any(map(trail.led_to, trails))][-1]
    steps = {id(step): step for trail in trails for step in trail.steps}
    evidence: dict[int, dict[int, Evidence]] = {}
    for trail in trails:
        for index, readings in trail.evidence.items():
            evidence.setdefault(index, {}).update((id(reading), reading) for reading in readings)
    by_option = {index: list(readings.values()) for index, readings in evidence.items()}
    return replace(latest, steps=tuple(steps.values()), evidence=by_option)
