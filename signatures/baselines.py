"""The signatures of the baselines."""

import dspy

from rexgot.signatures.fields import Choices, Context


class AnswerDirectly(Choices):
    """Decide which options answer the question about the dialogue."""

    answer: list[str] = dspy.OutputField(desc="the letters of all the right options; may be empty")


class AnswerStepByStep(Choices):
    """Think step by step, then decide which options answer the question about the dialogue."""

    reason: str = dspy.OutputField(desc="the steps, in a few sentences")
    answer: list[str] = dspy.OutputField(desc="the letters of all the right options; may be empty")


class PickMostPlausible(Choices):
    """Pick the option that best answers the question about the dialogue."""

    answer: list[str] = dspy.OutputField(desc="its letter alone; empty if no option is right")


class PickMostWrong(Choices):
    """Pick the option that is the worst answer to the question about the dialogue."""

    excluded: list[str] = dspy.OutputField(desc="its letter alone; empty if no option is wrong")


class ClassifyOption(Context):
    """Judge whether a single option answers the question about the dialogue."""

    option: str = dspy.InputField()
    reason: str = dspy.OutputField(desc="why it is right or not, in a few sentences")
    right: bool = dspy.OutputField(desc="whether it is a right answer")


class WriteAnswers(Context):
    """Write out every right answer to the question about the dialogue."""

    options: list[str] = dspy.InputField(desc="any number of them may be right, or none")
    texts: list[str] = dspy.OutputField(desc="each right answer in full; may be empty")


class AnswerByNumber(Context):
    """Give the numbers of the options that answer the question about the dialogue."""

    options: dict[int, str] = dspy.InputField(desc="by number; any number of them may be right, or none")
    numbers: list[int] = dspy.OutputField(desc="the numbers of all the right options; may be empty")
