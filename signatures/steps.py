"""The three steps of ReX-GoT (Zheng et al., AAAI 2024)."""

import dspy

from rexgot.signatures.fields import Context, Judgement


class ExcludeOptions(Judgement):
    """Use common sense to rule out the options that cannot answer the question about the dialogue."""


class AnalyseOptions(Judgement):
    """Examine one option at a time, and judge whether it is a reasonable answer to the question about the dialogue."""

    exclusions: str = dspy.InputField(desc="what the exclusion step wrote; empty when it passed on scores")


class CombineInformation(Judgement):
    """Weigh what is known about the options, and decide which answer the question about the dialogue."""

    exclusions: str = dspy.InputField(desc="what the exclusion step wrote; empty when it passed on scores")
    analysis: str = dspy.InputField(desc="what the analysis step wrote; empty when it passed on scores")


class ExplainOption(Context):
    """Explain in one sentence a verdict that has been reached on one option."""

    option: str = dspy.InputField()
    right: bool = dspy.InputField()
    reason: str = dspy.OutputField()
