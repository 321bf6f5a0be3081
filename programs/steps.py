"""The three steps of ReX-GoT. Each can be called alone, and returns `verdicts` and `reason`."""

from collections.abc import Sequence
from typing import Any

import dspy

from rexgot.adapters.template import StepTemplates
from rexgot.programs import templates as stock
from rexgot.programs.step import Step
from rexgot.signatures import AnalyseOption, CombineInformation, ExcludeOptions, Verdict


class OptionExclusion(Step):
    """Step I: rules options out. Scored, it excludes what is unlikely: small models cannot name wrong options."""

    name = "exclude"
    signature = ExcludeOptions
    templates = StepTemplates(
        instructions=signature.instructions,
        scored=[stock.BEST_ANSWER, stock.SOMEONE_SAYS, stock.CONVERSATION_REVERSED],
        written=stock.WHICH_UNREASONABLE,
    )


class ErrorAnalysis(Step):
    """Step II: judges each option on its own, given step I's verdicts as `exclusions`."""

    name = "analyse"
    signature = AnalyseOption
    templates = StepTemplates(
        instructions=signature.instructions,
        scored=[stock.PLAUSIBLE, stock.ENTAILED_NEAR, stock.ENTAILED],
        # A model learns more when its encoder reads the option.
        taught=stock.ENTAILED_NEAR.name,
        written=stock.IS_REASONABLE,
    )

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
    templates = StepTemplates(
        instructions=signature.instructions,
        scored=[stock.MOST_LIKELY_REVERSED, stock.MOST_LIKELY, stock.BEST_ANSWER_REVERSED],
        written=stock.WHICH_REASONABLE,
    )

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
