"""The three steps of ReX-GoT. Each can be called alone, and returns `verdicts` and `reason`."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import dspy

from rexgot.programs.step import Step
from rexgot.programs.step_call import Judgements, StepCall
from rexgot.programs.verdicts import Weighed
from rexgot.signatures import AnalyseOption, CombineInformation, ExcludeOptions, Verdict

# A round that keeps more than this share ends the rounds, so that their cost stays a multiple of the first.
_WORTH_A_ROUND = 0.75


class OptionExclusion(Step):
    """Step I: rules options out. Scored, it excludes what is unlikely: small models cannot name wrong options."""

    name = "exclude"
    signature = ExcludeOptions

    def read(self, call: StepCall, options: Sequence[int]) -> tuple[Judgements, Sequence[int] | None]:
        """Options that are ranked in several lists go through rounds, in which the best of each list meet."""
        if call.reasoning.name == "written" or call.samples[0].template.ending:
            return call.read(options), None
        judgements: Judgements = {}
        while True:
            judgements |= call.read(options)
            groups, kept = call.groups(options), []
            for group in groups:
                logprobs = {index: fmean(each.raw for each in judgements[index]) for index in group}
                kept += call.reasoning.profile.constants.kept(logprobs, call.path.settings.allowed.fewest + 1)
            if len(groups) == 1 or len(kept) > _WORTH_A_ROUND * len(options):
                return judgements, kept
            options = kept

    def verdicts_from(self, call: StepCall, weighed: Weighed) -> Sequence[bool]:
        """One pass keeps every option that is not clearly wrong."""
        if not call.samples[0].template.ending:
            return weighed.right
        chosen = call.path.settings.exclusion
        least = call.reasoning.profile.constants.exclusion if chosen is None else chosen
        return [right or chance >= least for right, chance in zip(weighed.right, weighed.probabilities, strict=True)]


class ErrorAnalysis(Step):
    """Step II: judges each option on its own, given step I's verdicts as `exclusions`."""

    name = "analyse"
    signature = AnalyseOption

    def forward(
        self,
        dialogue: Sequence[str],
        question: str,
        options: Sequence[str],
        target: str = "",
        exclusions: Sequence[Verdict] | None = None,
        **added: Any,
    ) -> dspy.Prediction:
        return super().forward(dialogue, question, options, target, exclusions=exclusions, **added)


class Combination(Step):
    """Step III: gives the answer, given the verdicts of steps I and II as `exclusions` and `analysis`."""

    name = "combine"
    signature = CombineInformation

    def forward(
        self,
        dialogue: Sequence[str],
        question: str,
        options: Sequence[str],
        target: str = "",
        exclusions: Sequence[Verdict] | None = None,
        analysis: Sequence[Verdict] | None = None,
        **added: Any,
    ) -> dspy.Prediction:
        return super().forward(dialogue, question, options, target, exclusions=exclusions, analysis=analysis, **added)
