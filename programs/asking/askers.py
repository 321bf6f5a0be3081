"""The ways of asking a model, and which one a step takes under its model's profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, NamedTuple

import dspy

from rexgot.errors import ModelError
from rexgot.lm import usage
from rexgot.lm.adapter import callers_adapter
from rexgot.lm.backends import Backend
from rexgot.option import Option, parent_of
from rexgot.programs.asking.profile import Plan, Profile
from rexgot.programs.asking.prompting import Wording
from rexgot.programs.asking.scorers import scorer_for
from rexgot.programs.asking.templates import Prose, StepTemplates, Template
from rexgot.programs.asking.writers import ProseAdapter, TypedAdapter
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.decision.decide import Policy, Tally, decide
from rexgot.programs.evidence import EvidenceByOption
from rexgot.programs.graph import Reasoning
from rexgot.programs.settings import Effort, Settings, StepSettings
from rexgot.programs.trail import Standing
from rexgot.question import LONGEST_LIST, Question


class Sample(NamedTuple):
    """One asking of a step: which of its samples this is, the template, and how far the options are rotated.

    A `greedy` one is not sampled, whatever the program's temperature.
    """

    number: int
    template: Template
    rotation: int = 0
    greedy: bool = False


@dataclass(frozen=True)
class Asker:
    """Chooses a step's templates and DSPy adapter, and turns the evidence that comes back into the options' standing.

    Attributes:
        reasoning: The value of the setting that chooses this way.
        reads_logits: Whether it gives scores, and not only votes.
        writes_first: Whether the model writes before its verdict, which then depends on that text.
    """

    profile: Profile
    templates: StepTemplates
    wording: Wording

    reasoning: ClassVar[Reasoning]
    reads_logits: ClassVar[bool]
    writes_first: ClassVar[bool]

    @property
    def longest_list(self) -> int:
        """More options than this are shown in several lists."""
        raise NotImplementedError

    @property
    def is_random(self) -> bool:
        """Whether temperature changes what a step says."""
        return True

    def plan(self, effort: Effort) -> Plan:
        raise NotImplementedError

    def samples(self, settings: StepSettings, number: int) -> list[Sample]:
        """What the step's sample of this number reads."""
        raise NotImplementedError

    def adapter(
        self, backend: Backend, template: Template, options: Sequence[str], letters: Sequence[str]
    ) -> dspy.Adapter:
        raise NotImplementedError

    def standing(
        self, question: Question, new: EvidenceByOption, every: EvidenceByOption, settings: Settings
    ) -> Standing:
        """`new` is this step's evidence. `every` has that of all steps so far, for the options still in play."""
        raise NotImplementedError


class Written(Asker):
    """The model writes a reason and a verdict. An option's probability is its share of the step's samples."""

    reasoning = "written"
    reads_logits = False
    writes_first = True

    @property
    def longest_list(self) -> int:
        return LONGEST_LIST

    def plan(self, effort: Effort) -> Plan:
        return self.profile.plans["written"][effort]

    def samples(self, settings: StepSettings, number: int) -> list[Sample]:
        assert self.templates.written
        return [Sample(number, self.templates.written)]

    def adapter(
        self, backend: Backend, template: Template, options: Sequence[str], letters: Sequence[str]
    ) -> dspy.Adapter:
        assert isinstance(template, Prose)
        ours = TypedAdapter if self.profile.typed else ProseAdapter
        return _usable_adapter(self.profile) or ours(backend, template, self.wording, options, letters)

    def standing(
        self, question: Question, new: EvidenceByOption, every: EvidenceByOption, settings: Settings
    ) -> Standing:
        """An even split goes the way of the first sample."""
        votes = [[each.right for each in new.get(index, ())] or [False] for index in range(len(question.options))]
        shares = [fmean(own) for own in votes]
        right = [own[0] if share == 0.5 else share > 0.5 for own, share in zip(votes, shares, strict=True)]
        return Standing(right, shares)


class Scored(Asker):
    """The model's logits are read, and its calibration weighs all the evidence so far."""

    reasoning: ClassVar[Reasoning] = "scored"
    reads_logits = True
    writes_first = False

    @property
    def longest_list(self) -> int:
        return self.profile.longest_list

    @property
    def is_random(self) -> bool:
        return self.profile.typed or any(template.rationale_text for template in self.templates.scored)

    def plan(self, effort: Effort) -> Plan:
        return self.profile.plans["scored"][effort]

    def samples(self, settings: StepSettings, number: int) -> list[Sample]:
        """Successive samples take the next templates and, once those run out, rotate the options further."""
        chosen: Sequence[Sequence[str | int]] = [[name] for name in settings.templates or ()]
        schedule = chosen or self.templates.schedule or [[0]]
        rotation, place = divmod(number, len(schedule))
        return [Sample(number, self.templates.named(name), rotation) for name in schedule[place]]

    def adapter(
        self, backend: Backend, template: Template, options: Sequence[str], letters: Sequence[str]
    ) -> dspy.Adapter:
        if callers_adapter():
            usage.warn("scored reasoning reads logits through its own adapter, and not the one that was set")
        return scorer_for(backend, template, self.wording, options, letters)

    def standing(
        self, question: Question, new: EvidenceByOption, every: EvidenceByOption, settings: Settings
    ) -> Standing:
        """What would be decided now, without labels and before parent tags are added."""
        count = len(question.options)
        scores, prior, fitted = self.profile.calibration.weigh(every, count)
        decision = decide(
            _without_parents(question), Tally(scores, prior), Policy(settings.allowed, settings.threshold)
        )
        sources = {reading.source for readings in every.values() for reading in readings}
        return Standing(
            right=[index in decision.answer for index in range(count)],
            probabilities=decision.probabilities,
            scores=scores,
            prior=prior,
            calibrated=any(source.is_absolute and (prior or source.fine_tuned) for source in sources),
            lacks_calibration=count > 1 and not fitted,
        )


class ScoredThenReason(Scored):
    """The verdicts are scored, and the model then writes a reason for each, as `reasons.py` describes."""

    reasoning = "written"

    def plan(self, effort: Effort) -> Plan:
        return self.profile.plans["score_then_reason"][effort]

    def samples(self, settings: StepSettings, number: int) -> list[Sample]:
        further = [Sample(number, template, rotation=number) for template in self.templates.score_then_reason or ()]
        return [*super().samples(settings, number), *further]


class RationaleThenScored(Scored):
    """The model writes only its reason, and the verdict is read from the logits, so no reply can be unparsed."""

    reasoning = "written"
    writes_first = True

    @property
    def is_random(self) -> bool:
        return True

    def plan(self, effort: Effort) -> Plan:
        return self.profile.plans["rationale_then_score"][effort]

    def samples(self, settings: StepSettings, number: int) -> list[Sample]:
        assert self.templates.rationale_then_score
        # The verdict follows the reason, so a sampled one only adds noise unless other paths outvote it.
        return [Sample(number, self.templates.rationale_then_score, rotation=number, greedy=number == 0)]


def _without_parents(question: Question) -> Question:
    if not any(map(parent_of, question.options)):
        return question
    fallbacks = CatchAlls.of(question.options).none
    options = [Option(str(option), fallback=index in fallbacks) for index, option in enumerate(question.options)]
    return question.model_copy(update={"options": options})


def asker_for(profile: Profile, templates: StepTemplates, wanted: Reasoning | None, notes: Sequence[str] = ()) -> Asker:
    """Written if the profile is typed or the caller has set an adapter, and else scored, unless one is `wanted`."""
    wording = Wording(templates.instructions, notes)
    if wanted is None:
        wanted = "written" if profile.typed or _usable_adapter(profile) else "scored"
    if wanted == "scored" and templates.scored:
        return Scored(profile, templates, wording)
    if templates.written is None:
        raise ModelError(f"a model of the kind {profile.name} cannot write; use --reasoning scored, or flan-t5-base")
    if profile.reasons and templates.score_then_reason is not None and not _usable_adapter(profile):
        return ScoredThenReason(profile, templates, wording)
    if templates.rationale_then_score and not _usable_adapter(profile):
        return RationaleThenScored(profile, templates, wording)
    return Written(profile, templates, wording)


def _usable_adapter(profile: Profile) -> dspy.Adapter | None:
    """The caller's adapter, unless it is one of DSPy's own three and the model cannot follow those."""
    adapter = callers_adapter()
    if not profile.typed and type(adapter) in (dspy.ChatAdapter, dspy.JSONAdapter, dspy.XMLAdapter):
        usage.warn(f"a local model cannot read the prompts of {type(adapter).__name__}, so the steps kept their own")
        return None
    return adapter
