"""The three steps of ReX-GoT. Each can be called alone, and returns `verdicts` and `reason`."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import dspy

from rexgot.adapters.template import StepTemplates
from rexgot.lm.model import source_of
from rexgot.programs import templates as stock
from rexgot.programs.asking import Asking, Said
from rexgot.programs.step import Step
from rexgot.signatures import AnalyseOption, CombineInformation, ExcludeOptions, Verdict

# A round that keeps more than this share ends the rounds, so that their cost stays a multiple of the first.
_WORTH_A_ROUND = 0.75


class OptionExclusion(Step):
    """Step I: rules options out. Scored, it excludes what is unlikely: small models cannot name wrong options."""

    name = "exclude"
    signature = ExcludeOptions
    templates = StepTemplates(
        instructions=signature.instructions,
        scored=[stock.BEST_ANSWER, stock.SOMEONE_SAYS, stock.CONVERSATION_REVERSED, stock.BEST_ANSWER_ANCHORED],
        rota=[[stock.BEST_ANSWER.name]],
        taught=stock.BEST_ANSWER_ANCHORED.name,
        written=stock.WHICH_UNREASONABLE,
        reasoned=stock.REASON_TO_KEEP,
    )

    def read(self, asking: Asking, left: Sequence[int]) -> tuple[dict[int, list[Said]], Sequence[int] | None]:
        """Options that fill several lists go through rounds, in which the best of each list meet."""
        said, model = dict[int, list[Said]](), source_of(self.lm_for(asking.path.settings))
        while True:
            said |= asking.read(left)
            groups, kept = asking.groups(left), []
            for group in groups:
                logprobs = {index: fmean(each.raw for each in said[index]) for index in group}
                if (best := asking.reasoning.kept(model, logprobs, asking.path.settings)) is None:
                    return said, None
                kept += best
            if len(groups) == 1 or len(kept) > _WORTH_A_ROUND * len(left):
                return said, kept
            left = kept


class ErrorAnalysis(Step):
    """Step II: judges each option on its own, given step I's verdicts as `exclusions`."""

    name = "analyse"
    signature = AnalyseOption
    templates = StepTemplates(
        instructions=signature.instructions,
        scored=[stock.PLAUSIBLE, stock.ENTAILED_NEAR, stock.ENTAILED, stock.FOLLOWS_NEAR, stock.CERTAIN_NEAR],
        rota=[[stock.PLAUSIBLE.name, stock.FOLLOWS_NEAR.name, stock.CERTAIN_NEAR.name]],
        # A model learns more when its encoder reads the option.
        taught=stock.FOLLOWS_NEAR.name,
        written=stock.IS_REASONABLE,
        reasoned=stock.REASON_ON_OPTION,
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
        scored=[stock.MOST_LIKELY_REVERSED, stock.MOST_LIKELY, stock.BEST_ANSWER_REVERSED, stock.MOST_LIKELY_ANCHORED],
        rota=[[stock.BEST_ANSWER_REVERSED.name]],
        taught=stock.MOST_LIKELY_ANCHORED.name,
        written=stock.WHICH_REASONABLE,
        reasoned=stock.REASON_TO_CHOOSE,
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
