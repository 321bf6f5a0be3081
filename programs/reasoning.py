"""The two ways of reasoning, and which one a step takes under its model's profile."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import dspy

from rexgot.errors import ModelError
from rexgot.lm import usage
from rexgot.lm.adapter import callers_adapter
from rexgot.lm.backends import Backend
from rexgot.programs.asking.profile import Plan, Profile
from rexgot.programs.asking.scorers import Scorer
from rexgot.programs.asking.templates import StepTemplates, Template
from rexgot.programs.asking.writers import ProseAdapter, TypedAdapter
from rexgot.programs.decision.calibration import Score
from rexgot.programs.decision.rule import unlearned_rule
from rexgot.programs.graph import Reasoning
from rexgot.programs.settings import Effort, Settings, StepSettings
from rexgot.programs.verdicts import Weighed
from rexgot.question import LONGEST_LIST


class Sample(NamedTuple):
    """One asking of a step: which of its samples this is, the template, and how far the options are rotated.

    A `greedy` one is not sampled, whatever the program's temperature.
    """

    number: int
    template: Template
    rotation: int = 0
    greedy: bool = False


@dataclass(frozen=True)
class Written:
    """The model writes a reason and a verdict. An option's probability is its share of the samples."""

    profile: Profile
    templates: StepTemplates
    name: Reasoning = "written"
    longest_list = LONGEST_LIST
    is_random = True

    def plan(self, effort: Effort) -> Plan:
        return self.profile.plans["written"][effort]

    def adapter(self, backend: Backend, template: Template, options: Sequence[str]) -> dspy.Adapter:
        own = TypedAdapter if self.profile.typed else ProseAdapter
        return _usable_adapter(self.profile) or own(backend, template, self.templates.instructions, options)

    def samples(self, own: StepSettings, number: int) -> list[Sample]:
        assert self.templates.written
        return [Sample(number, self.templates.written)]

    def weigh(
        self,
        votes: Mapping[int, Sequence[bool]],
        scores: Sequence[Sequence[Score]],
        left: Collection[int],
        settings: Settings,
    ) -> Weighed:
        """An even split goes the way of the first sample."""
        shares = [fmean(votes.get(index, [False])) for index in range(len(scores))]
        return Weighed([votes[at][0] if share == 0.5 else share > 0.5 for at, share in enumerate(shares)], shares)


@dataclass(frozen=True)
class Scored:
    """The model's logits are read, and the decision rule weighs all the scores so far.

    Under the name `written`, the model first writes each reason, so that no reply can be unparsed.
    """

    profile: Profile
    templates: StepTemplates
    name: Reasoning = "scored"

    @property
    def longest_list(self) -> int:
        return self.profile.longest_list

    @property
    def is_random(self) -> bool:
        """Whether temperature changes what a step says."""
        return self.name == "written" or self.profile.typed or any(each.rationale for each in self.templates.scored)

    def plan(self, effort: Effort) -> Plan:
        return self.profile.plans["scored" if self.name == "scored" else "reasoned"][effort]

    def adapter(self, backend: Backend, template: Template, options: Sequence[str]) -> dspy.Adapter:
        if callers_adapter():
            usage.warn("scored reasoning reads logits through its own adapter, and not the one that was set")
        return Scorer(backend, template, self.templates.instructions, options)

    def samples(self, own: StepSettings, number: int) -> list[Sample]:
        """Successive samples take the next templates and, once those run out, rotate the options further."""
        if self.name == "written" and self.templates.reasoned:
            # The verdict follows the reason, so a sampled one only adds noise unless other paths outvote it.
            return [Sample(number, self.templates.reasoned, rotation=number, greedy=number == 0)]
        chosen: Sequence[Sequence[str | int]] = [[name] for name in own.templates or ()]
        schedule = chosen or self.templates.schedule or [[0]]
        rotation, place = divmod(number, len(schedule))
        return [Sample(number, self.templates.named(name), rotation) for name in schedule[place]]

    def weigh(
        self,
        votes: Mapping[int, Sequence[bool]],
        scores: Sequence[Sequence[Score]],
        left: Collection[int],
        settings: Settings,
    ) -> Weighed:
        totals, prior = self.profile.constants.scores(scores, left)
        answer, probabilities = unlearned_rule(prior).decide(totals, prior, settings.allowed, settings.threshold)
        calibrated = any(each.has_zero and (prior or each.trained) for own in scores for each in own)
        return Weighed([index in answer for index in range(len(totals))], probabilities, totals, prior, calibrated)


def reasoning_for(profile: Profile, step: str, wanted: Reasoning | None) -> Scored | Written:
    """Written if the profile is typed or the caller has set an adapter, and else scored, unless one is `wanted`."""
    templates = profile.templates(step)
    if wanted != "written" and templates.scored and (wanted or not (profile.typed or _usable_adapter(profile))):
        return Scored(profile, templates)
    if templates.written is None:
        raise ModelError(f"a model of the kind {profile.name} cannot write; use --reasoning scored, or flan-t5-base")
    if templates.reasoned and not _usable_adapter(profile):
        return Scored(profile, templates, "written")
    return Written(profile, templates)


def _usable_adapter(profile: Profile) -> dspy.Adapter | None:
    """The caller's adapter, unless it is one of DSPy's own three and the model cannot follow those."""
    adapter = callers_adapter()
    if not profile.typed and type(adapter) in (dspy.ChatAdapter, dspy.JSONAdapter, dspy.XMLAdapter):
        usage.warn(f"a local model cannot read the prompts of {type(adapter).__name__}, so the steps kept their own")
        return None
    return adapter
