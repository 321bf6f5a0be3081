"""What all steps share: choosing how to ask, and turning what was said into verdicts."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import dspy

from rexgot.adapters.forms import Form, form_of
from rexgot.adapters.template import StepTemplates
from rexgot.decision.constants import Reading, RuleConstants, shipped
from rexgot.errors import InputError
from rexgot.lm.calls import sharing_scores
from rexgot.lm.model import current_lm, is_local, source_of, with_weights
from rexgot.lm.transcript import transcribing
from rexgot.programs.asking import EARLIER, Asking, Said
from rexgot.programs.graph import Node, StepResult
from rexgot.programs.paths import current_path
from rexgot.programs.reasoning import reasoning_for
from rexgot.programs.settings import Settings, StepSettings
from rexgot.question import asked_question
from rexgot.signatures import Verdict
from rexgot.threads import BlockingForward


class WeighedVerdict(Verdict):
    """A step's result for one option, with the readings that the next step adds to. No model sees these two."""

    probability: float
    readings: tuple[Reading, ...] = ()


class Step(BlockingForward, dspy.Module):
    """Asks one typed signature about the options: about all in one call or, if it says yes or no, one by one.

    It returns `verdicts`, one per option, and the `reason` that the model gave for them as a whole. If the steps before
    it leave nothing in doubt, it asks nothing and returns their decision.
    """

    name: str
    signature: type[dspy.Signature]
    templates: StepTemplates

    def __init__(self) -> None:
        super().__init__()
        self.predict = dspy.Predict(self.signature)
        # None in a program of format version 1.
        self.constants: RuleConstants | None = shipped()

    @property
    def predictor(self) -> dspy.Predict:
        """`predict` itself, or the predictor inside a module that took its place."""
        return self.predict if isinstance(self.predict, dspy.Predict) else self.predict.predictors()[0]

    @property
    def form(self) -> Form:
        if (form := form_of(self.predictor.signature)) is None:
            raise InputError(f"the signature of step {self.name} has no verdict; keep the outputs of its own")
        return form

    def model(self) -> dspy.BaseLM:
        return current_lm(self.predictor, self.name)

    def lm_for(self, settings: Settings) -> dspy.BaseLM:
        lm, weights = self.model(), settings.weights
        return with_weights(lm, weights) if weights and self.name in weights.steps else lm

    def forward(
        self, dialogue: Sequence[str], question: str, options: Sequence[str], target: str = "", **inputs: Any
    ) -> dspy.Prediction:
        asked, path = asked_question(dialogue, question, options, target), current_path()
        given = {name: value for name, value in inputs.items() if value is not None}
        for verdicts in (given[name] for name in EARLIER if name in given):
            if len(verdicts) != len(options) or not all(isinstance(verdict, Verdict) for verdict in verdicts):
                raise InputError("exclusions and analysis take an earlier step's verdicts, one per option")
        latest = next((given[name] for name in reversed(EARLIER) if name in given), ())
        if path.weighed and path.weighed.settled(path.settings) and list(latest) == path.verdicts:
            # Step I's verdicts say only what it kept.
            decided = zip(latest, path.weighed.right, strict=True)
            path.verdicts = [verdict.model_copy(update={"right": right}) for verdict, right in decided]
            return dspy.Prediction(verdicts=list(path.verdicts), reason="")
        local, own = is_local(self.model()), path.settings.steps.get(self.name, StepSettings())
        reasoning = reasoning_for(local, path.settings.reasoning, self.templates, self.constants)
        numbers = range(path.index * own.samples, (path.index + 1) * own.samples)
        samples = [sample for number in numbers for sample in reasoning.samples(self.templates, own, number)]
        asking = Asking(self, asked, given, path, reasoning, samples)
        left = reasoning.examined(given["exclusions"]) if "exclusions" in given else range(len(options))
        with sharing_scores(), transcribing() as calls:
            result = self._conclude(asking, own.weight, *self.read(asking, left))
        # Options are asked concurrently.
        path.steps[-1].calls, path.verdicts = sorted(calls), list(result.verdicts)
        return result

    def read(self, asking: Asking, left: Sequence[int]) -> tuple[dict[int, list[Said]], Sequence[int] | None]:
        """What was said of the options `left`, and those that the step keeps, if it decides that by itself."""
        return asking.read(left), None

    def _conclude(
        self, asking: Asking, weight: float, said: Mapping[int, Sequence[Said]], kept: Sequence[int] | None
    ) -> dspy.Prediction:
        options, each_alone = asking.question.options, self.form.kind == "yes/no"
        readings = self._readings(asking, weight, said)
        votes = {index: [each.right for each in own] for index, own in said.items()}
        weighed = asking.path.weighed = asking.reasoning.weigh(votes, readings, asking.path.settings)
        right = weighed.right if kept is None else [index in kept for index in range(len(options))]
        nodes = [
            _node(said[index], right[index], weighed.probabilities[index], each_alone) if index in said else None
            for index in range(len(options))
        ]
        reason = "" if each_alone else " ".join(dict.fromkeys(own[0].reason for own in said.values())).strip()
        asking.path.steps.append(StepResult(name=self.name, nodes=nodes, reason=reason))
        # A reason for the whole list is passed on once, with the first option that it rejects.
        first = next((index for index, each in enumerate(right) if not each), 0)
        verdicts = [
            WeighedVerdict(
                option=options[index],
                right=right[index],
                reason=(node and node.reason) or reason * (index == first),
                probability=weighed.probabilities[index],
                readings=readings[index],
            )
            for index, node in enumerate(nodes)
        ]
        return dspy.Prediction(verdicts=verdicts, reason=reason)

    def _readings(self, asking: Asking, weight: float, said: Mapping[int, Sequence[Said]]) -> list[tuple[Reading, ...]]:
        """Each option's readings so far. The trained steps share one weight, so that their log-odds are averaged."""
        weights = asking.path.settings.weights
        trained = weights.steps if weights and self.name in weights.steps else []
        common = (weight / (len(trained) or 1), self.form.kind == "yes/no", len(trained), source_of(self.model()))
        earlier = next((asking.inputs[name] for name in reversed(EARLIER) if name in asking.inputs), None)
        readings: list[tuple[Reading, ...]] = [()] * len(asking.question.options)
        if earlier:
            readings = [getattr(verdict, "readings", ()) for verdict in earlier]
        for index, own in said.items():
            for sample, each in zip(asking.samples, own, strict=True):
                name, anchored = sample.template.name, bool(sample.template.anchor)
                readings[index] += (Reading(self.name, name, each.evidence, each.raw, *common, anchored),)
        return readings


def _node(samples: Sequence[Said], right: bool, probability: float, own_reason: bool) -> Node:
    agreeing = next((said for said in samples if said.right == right), samples[0])
    read = [said.log_odds for said in samples if said.log_odds is not None]
    return Node(
        right=right,
        probability=probability,
        evidence=fmean(read) if read else None,
        reason=agreeing.reason * own_reason,
        cut=agreeing.cut,
        carried=all(said.carried for said in samples),
    )
