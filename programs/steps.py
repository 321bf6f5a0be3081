"""The three steps of ReX-GoT. Each can be called alone, and returns `verdicts` and `reason`."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

import dspy

from rexgot.programs.asking.call import Call
from rexgot.programs.asking.requests import gather_evidence, lists_of
from rexgot.programs.conclusion import Examination
from rexgot.programs.evidence import EvidenceByOption
from rexgot.programs.step import Step
from rexgot.programs.trail import Standing
from rexgot.signatures import AnalyseOption, CombineInformation, ExcludeOptions, Verdict

# A round that keeps more than this share ends the rounds, so that their cost stays a multiple of the first.
_WORTH_A_ROUND = 0.75


class OptionExclusion(Step):
    """Step I: rules options out. Scored, it excludes what is unlikely: small models cannot name wrong options."""

    name = "exclude"
    signature = ExcludeOptions

    def examine(self, call: Call, options: Sequence[int]) -> Examination:
        """In this step's verdicts, right means kept."""
        if call.is_one_pass:
            examination = super().examine(call, options)._replace(judge=partial(_not_clearly_wrong, call, options))
        elif call.asker.writes_first:
            examination = super().examine(call, options)
        else:
            examination = _ranked_in_rounds(call, options)
        return examination._replace(only_excludes=True)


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


def _not_clearly_wrong(call: Call, options: Sequence[int], standing: Standing) -> list[bool]:
    least = call.path.settings.exclusion
    if least is None:
        calibration = call.asker.profile.calibration
        least = max(
            calibration.exclusion,
            calibration.relative_exclusion * fmean(standing.probabilities[index] for index in options),
        )
    pairs = zip(standing.right, standing.probabilities, strict=True)
    return [right or probability >= least for right, probability in pairs]


def _ranked_in_rounds(call: Call, options: Sequence[int]) -> Examination:
    """Options that are ranked in several lists go through rounds, in which the best of each list meet."""
    evidence = gather_evidence(call, options)
    kept = _best_of_each_list(call, options, evidence)
    while len(lists_of(call, options)) > 1 and len(kept) <= _WORTH_A_ROUND * len(options):
        options = kept
        evidence |= gather_evidence(call, options)
        kept = _best_of_each_list(call, options, evidence)
    return Examination(evidence, judge=lambda _: [index in kept for index in range(len(call.question.options))])


def _best_of_each_list(call: Call, options: Sequence[int], evidence: EvidenceByOption) -> list[int]:
    at_least = call.path.settings.allowed.fewest + 1
    kept = []
    for group in lists_of(call, options):
        logprobs = {index: fmean(reading.uncentred for reading in evidence[index]) for index in group}
        kept += call.asker.profile.calibration.kept(logprobs, at_least)
    return kept
