"""The signatures of the baselines."""

from rexgot.signatures.fields import Judgement


class AnswerDirectly(Judgement):
    """Decide which options answer the question about the dialogue."""


class AnswerStepByStep(Judgement):
    """Think step by step, then decide which options answer the question about the dialogue."""


class PickMostPlausible(Judgement):
    """Pick the option that best answers the question about the dialogue."""


class PickMostWrong(Judgement):
    """Pick the option that is the worst answer to the question about the dialogue."""


class ClassifyOption(Judgement):
    """Judge whether a single option answers the question about the dialogue."""


class WriteAnswers(Judgement):
    """Write out every right answer to the question about the dialogue."""


class AnswerByNumber(Judgement):
    """Give the numbers of the options that answer the question about the dialogue."""
