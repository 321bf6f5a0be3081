"""What all steps share: drawing samples, shuffling options and turning verdicts into nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar

import dspy

from rexgot.lm.model import current_lm, is_local, with_weights
from rexgot.lm.weights import Weights
from rexgot.programs.evidence import Evidence
from rexgot.programs.graph import Node, Path, StepResult
from rexgot.programs.prompting.adapter import Draw, StepPredict
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.settings import Settings, StepSettings
from rexgot.question import Question, digest
from rexgot.signatures import Verdict
from rexgot.threads import fan_out

# What a bare yes or no is worth in log-odds, from a server that gives no probabilities.
_VOTE_LOG_ODDS = 5.0


@dataclass(frozen=True)
class Focus:
    """The options that are still contested, and the path whose readings stand for the others."""

    options: list[int]
    earlier: Path


@dataclass(frozen=True)
class Walk:
    """Which path is being walked, and how."""

    question: Question
    path: int
    scored: bool
    settings: Settings
    focus: Focus | None = None


@dataclass(frozen=True)
class Finding:
    """A step's result and, in scored reasoning, the evidence so far, which the next step adds to."""

    result: StepResult
    evidence: Evidence

    @property
    def nodes(self) -> list[Node]:
        return [node for node in self.result.nodes if node]

    @property
    def probabilities(self) -> list[float]:
        return [node.probability for node in self.nodes]


class Step(dspy.Module):
    """One question to the model, asked through one typed signature."""

    name: ClassVar[str]
    signature: ClassVar[type[dspy.Signature]]
    wordings: ClassVar[Wordings]
    weight: ClassVar[float] = 1.0
    # The scored wording that fine-tuning teaches, unless the program's settings choose.
    taught_wording: ClassVar[int] = 0

    def __init__(self) -> None:
        super().__init__()
        self.predict = StepPredict(self.signature)

    def forward(self, walk: Walk) -> Finding:
        return self.judge(walk)

    def judge(self, walk: Walk, earlier: Finding | None = None, **inputs: str) -> Finding:
        own = walk.settings.steps.get(self.name, StepSettings())
        turns = range(walk.path * own.samples, (walk.path + 1) * own.samples)
        samples = fan_out(lambda turn: self._sample(walk, own, turn, inputs), turns)
        by_option = list(zip(*(verdicts for verdicts, _ in samples), strict=True))
        evidence = earlier.evidence if earlier else Evidence.none(len(by_option))
        if walk.scored:
            log_odds = [fmean(map(_log_odds, verdicts)) for verdicts in by_option]
            if weights := self._weights(walk.settings):
                evidence = evidence.plus_trained(log_odds, own.weight / len(weights.steps))
            else:
                evidence = evidence.plus(log_odds, self.weight * own.weight, self.wordings.written.form == "yes/no")
            probabilities = evidence.probabilities
        else:
            probabilities = [fmean(verdict.right for verdict in verdicts) for verdicts in by_option]
        nodes: list[Node | None] = [
            _node(verdicts, probability, walk) for verdicts, probability in zip(by_option, probabilities, strict=True)
        ]
        return Finding(StepResult(name=self.name, nodes=nodes, reason=samples[0][1]), evidence)

    def lm_for(self, settings: Settings) -> dspy.BaseLM:
        weights = self._weights(settings)
        return with_weights(current_lm(), weights) if weights else current_lm()

    def _weights(self, settings: Settings) -> Weights | None:
        return settings.weights if settings.weights and self.name in settings.weights.steps else None

    def wording_for(self, turn: int, own: StepSettings, scored: bool) -> tuple[Wording, int]:
        """Successive scored calls take the next wording and, once those run out, rotate the options further."""
        if not scored:
            return self.wordings.written, 0
        chosen = own.wordings or range(len(self.wordings.scored))
        lap, place = divmod(turn, len(chosen))
        wording = self.wordings.scored[chosen[place] % len(self.wordings.scored)]
        return wording, 0 if wording.form == "yes/no" else lap

    def _sample(self, walk: Walk, own: StepSettings, turn: int, inputs: dict[str, str]) -> tuple[list[Verdict], str]:
        options = walk.question.options
        wording, rotation = self.wording_for(turn, own, walk.scored)
        standing = self._standing(walk, wording)
        order = walk.focus.options if walk.focus and standing else list(range(len(options)))
        shift = rotation % len(order)
        order = (order[shift:] + order[:shift])[:: -1 if wording.reverse else 1]
        seed = int(digest([walk.settings.seed, self.name, turn]), 16) % 2**31
        reply = self.predict.ask(
            Draw(wording, walk.scored, walk.settings.temperature or 0.0, seed),
            self.lm_for(walk.settings),
            **walk.question.inputs() | {"options": [options[index] for index in order]} | inputs,
        )
        fresh = dict(zip(order, reply.verdicts, strict=True))
        return _merged(fresh, standing) if standing else [fresh[index] for index in range(len(options))], reply.reason

    def _standing(self, walk: Walk, wording: Wording) -> list[Node]:
        """This step's nodes on an earlier path, if leaving the settled options out would save calls."""
        if not walk.focus or len(walk.focus.options) == len(walk.question.options):
            return []
        if not wording.asks_each_option(walk.scored and is_local(current_lm())):
            return []
        return [node for step in walk.focus.earlier.steps if step.name == self.name for node in step.nodes if node]


def _merged(fresh: dict[int, Verdict], standing: Sequence[Node]) -> list[Verdict]:
    """Wordings differ in bias, so fresh scores re-rank the contested options around their earlier mean."""
    verdicts = [
        Verdict(right=node.right, evidence=node.evidence, source="carried", reason=node.reason) for node in standing
    ]
    shift = fmean(_log_odds(verdicts[index]) - _log_odds(verdict) for index, verdict in fresh.items())
    for index, verdict in fresh.items():
        moved = None if verdict.evidence is None else verdict.evidence + shift
        verdicts[index] = verdict.model_copy(update={"evidence": moved})
    return verdicts


def _log_odds(verdict: Verdict) -> float:
    if verdict.evidence is not None:
        return verdict.evidence
    return _VOTE_LOG_ODDS if verdict.right else -_VOTE_LOG_ODDS


def _node(samples: Sequence[Verdict], probability: float, walk: Walk) -> Node:
    """Written samples that split evenly go the way of the first."""
    right = samples[0].right if probability == 0.5 and not walk.scored else probability > 0.5
    speaker = next((verdict for verdict in samples if verdict.right == right), samples[0])
    read = [verdict.evidence for verdict in samples if verdict.evidence is not None]
    return Node(
        right=right,
        probability=probability,
        evidence=fmean(read) if read else None,
        reason=speaker.reason,
        cut=speaker.cut,
        carried=all(verdict.source == "carried" for verdict in samples),
    )
