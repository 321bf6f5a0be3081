"""The ways of reasoning, and the one place where a model gets its own."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import dspy

from rexgot.adapters.scored import LogitsAdapter, LogprobsAdapter
from rexgot.adapters.template import StepTemplates, Template
from rexgot.adapters.written import ConstrainedAdapter, ProseAdapter, TypedAdapter
from rexgot.decision import evidence
from rexgot.decision.constants import Reading, RuleConstants
from rexgot.decision.priors import ShippedPrior
from rexgot.decision.rule import Scores, unlearned_rule
from rexgot.lm import usage
from rexgot.lm.adapter import callers_adapter
from rexgot.programs.graph import Node, Reasoning
from rexgot.programs.settings import Effort, Settings, StepSettings
from rexgot.question import LONGEST_LIST
from rexgot.signatures import Verdict


class Plan(NamedTuple):
    """The settings of the same names."""

    paths: int
    early_stop: float | None = None
    focus: float | None = None
    doubt: float | None = None


class Sample(NamedTuple):
    """One asking of a step: which of its samples this is, the template, and how far the options are rotated.

    A `greedy` one is not sampled, whatever the program's temperature.
    """

    number: int
    template: Template
    rotation: int = 0
    greedy: bool = False


class Weighed(NamedTuple):
    """Where the options stand after a step. `scores` and `prior` are what the decision rule made that of.

    The probabilities are `calibrated` if the readings have a zero, and were weighed by a fit or were trained.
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


class Written:
    """The model writes a reason and a verdict on every option. An option's probability is its share of the samples."""

    name: ClassVar[Reasoning] = "written"
    # A written path votes 0 or 1, so each adds 0.5 to a margin: these stop once the others cannot change the vote.
    plans: ClassVar[dict[Effort, Plan]] = {"low": Plan(1), "default": Plan(3, 1.0, 1.0), "high": Plan(5, 1.5, 1.5)}
    fewest_contested: ClassVar[int] = 1
    longest_list = LONGEST_LIST

    def __init__(self, local: bool, constrained: bool = False) -> None:
        self.local = local
        self._adapter = (ConstrainedAdapter if constrained else ProseAdapter) if local else TypedAdapter

    def adapter(self, template: Template, implied: str, options: Sequence[str]) -> Any:
        return _usable_adapter(self.local) or self._adapter(template, implied, options)

    def samples(self, templates: StepTemplates, own: StepSettings, number: int) -> list[Sample]:
        return [Sample(number, templates.written)]

    def is_random(self, templates: StepTemplates) -> bool:
        """Whether temperature changes what a step says."""
        return True

    def can_focus(self, template: Template) -> bool:
        """Whether a later path saves calls by leaving settled options out of a yes-or-no step."""
        return True

    def kept(self, model: str, logprobs: Mapping[int, float], settings: Settings) -> list[int] | None:
        """The options that step I leaves in doubt; None if the later steps examine all."""
        return None

    def examined(self, exclusions: Sequence[Verdict]) -> list[int]:
        return list(range(len(exclusions)))

    def weigh(
        self, votes: Mapping[int, Sequence[bool]], readings: Sequence[Sequence[Reading]], settings: Settings
    ) -> Weighed:
        """`votes` are the step's own, on the options that it examined. An even split goes the way of the first."""
        shares = [fmean(own) for own in votes.values()]
        return Weighed([votes[at][0] if share == 0.5 else share > 0.5 for at, share in enumerate(shares)], shares)

    def keeps_pick(self, first: Node, latest: Node, threshold: float) -> bool:
        """Whether a loop over the options takes its pick for a right one, given its first and latest nodes."""
        return latest.right


class ScoredVersion1(Written):
    """The model's logits are read, and added up by the rule of format version 1, which excludes nothing."""

    name: ClassVar[Reasoning] = "scored"
    plans: ClassVar[dict[Effort, Plan]] = {"low": Plan(1), "default": Plan(2, 0.1, 0.15), "high": Plan(3, 0.3)}
    # Scores rank options against each other, which takes two.
    fewest_contested = 2

    def adapter(self, template: Template, implied: str, options: Sequence[str]) -> Any:
        if callers_adapter():
            usage.warn("scored reasoning reads logits through its own adapter, and not the one that was set")
        return (LogitsAdapter if self.local else LogprobsAdapter)(template, implied, options)

    def samples(self, templates: StepTemplates, own: StepSettings, number: int) -> list[Sample]:
        """Successive samples take the next templates and, once those run out, rotate the options further."""
        rota: Sequence[Sequence[str | int]] = [[name] for name in own.templates] if own.templates else templates.rota
        rotation, place = divmod(number, len(rota))
        # An API has no fit that could weigh several templates, and each would cost a call.
        return [Sample(number, templates.named(name), rotation) for name in rota[place][: None if self.local else 1]]

    def is_random(self, templates: StepTemplates) -> bool:
        return not self.local or any(template.rationale for template in templates.scored)

    def can_focus(self, template: Template) -> bool:
        return not self.local or "{option}" in template.text

    def weigh(
        self, votes: Mapping[int, Sequence[bool]], readings: Sequence[Sequence[Reading]], settings: Settings
    ) -> Weighed:
        probabilities = evidence.probabilities(readings)
        return Weighed([probability > 0.5 for probability in probabilities], probabilities)

    def keeps_pick(self, first: Node, latest: Node, threshold: float) -> bool:
        """Only the first round's probability is over the whole list."""
        return first.probability > threshold


class Scored(ScoredVersion1):
    """The model's logits are read, step I excludes, and the decision rule weighs all the readings so far."""

    plans: ClassVar[dict[Effort, Plan]] = {
        "low": Plan(1, doubt=0.1),
        "default": Plan(2, 0.03, doubt=0.15),
        "high": Plan(3, 0.3),
    }

    def __init__(self, local: bool, constants: RuleConstants) -> None:
        super().__init__(local)
        self.constants, self.longest_list = constants, constants.longest_list

    def can_focus(self, template: Template) -> bool:
        """A later path repeats the same yes-or-no requests, which are sent once."""
        return False

    def kept(self, model: str, logprobs: Mapping[int, float], settings: Settings) -> list[int] | None:
        return self.constants.of(model).kept(logprobs, settings.allowed.fewest + 1)

    def examined(self, exclusions: Sequence[Verdict]) -> list[int]:
        # A written step I may exclude every option, and then a second look is due.
        return [index for index, verdict in enumerate(exclusions) if verdict.right] or super().examined(exclusions)

    def weigh(
        self, votes: Mapping[int, Sequence[bool]], readings: Sequence[Sequence[Reading]], settings: Settings
    ) -> Weighed:
        scores, prior = self.constants.scores(readings, votes)
        answer, probabilities = unlearned_rule(prior).decide(scores, prior, settings.allowed, settings.threshold)
        calibrated = any(each.has_zero and (prior or each.trained) for own in readings for each in own)
        return Weighed([index in answer for index in range(len(scores))], probabilities, scores, prior, calibrated)

    def keeps_pick(self, first: Node, latest: Node, threshold: float) -> bool:
        return first.right


class WrittenThenRead(Scored):
    """A local model writes each reason, and its verdict is read from the logits after it. No reply can be unparsed."""

    name = "written"
    plans: ClassVar[dict[Effort, Plan]] = {"low": Plan(1), "default": Plan(3, 0.03), "high": Plan(5, 0.3)}

    def samples(self, templates: StepTemplates, own: StepSettings, number: int) -> list[Sample]:
        assert templates.reasoned
        # The verdict follows the reason, so a sampled one only adds noise unless other paths outvote it.
        return [Sample(number, templates.reasoned, rotation=number, greedy=number == 0)]

    def is_random(self, templates: StepTemplates) -> bool:
        return True

    def kept(self, model: str, logprobs: Mapping[int, float], settings: Settings) -> list[int] | None:
        return None

    def examined(self, exclusions: Sequence[Verdict]) -> list[int]:
        return list(range(len(exclusions)))


def reasoning_for(
    local: bool, wanted: Reasoning | None, templates: StepTemplates | None, constants: RuleConstants | None
) -> Written:
    """Scored on a local model and written on an API, unless the settings or the caller's adapter say otherwise."""
    wanted = wanted or ("scored" if local and not _usable_adapter(local) else "written")
    if wanted == "written" or (templates and not templates.scored):
        if local and constants and templates and templates.reasoned and not _usable_adapter(local):
            return WrittenThenRead(local, constants)
        return Written(local, constrained=constants is not None)
    return Scored(local, constants) if constants else ScoredVersion1(local)


def _usable_adapter(local: bool) -> dspy.Adapter | None:
    """The caller's adapter. Flan-T5 cannot tokenize the prompts of DSPy's own three."""
    adapter = callers_adapter()
    if local and type(adapter) in (dspy.ChatAdapter, dspy.JSONAdapter, dspy.XMLAdapter):
        usage.warn(f"a local model cannot read the prompts of {type(adapter).__name__}, so the steps kept their own")
        return None
    return adapter
