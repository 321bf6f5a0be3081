"""Typed DSPy signatures, one per step, and their field types."""

from rexgot.signatures.baselines import (
    AnswerByNumber,
    AnswerDirectly,
    AnswerStepByStep,
    ClassifyOption,
    PickMostPlausible,
    PickMostWrong,
    WriteAnswers,
)
from rexgot.signatures.fields import Verdict
from rexgot.signatures.pickling import make_signatures_picklable
from rexgot.signatures.reasons import GiveReason
from rexgot.signatures.steps import AnalyseOption, CombineInformation, ExcludeOptions, for_several

make_signatures_picklable()

BUILT_IN = {
    "exclude": ExcludeOptions,
    "analyse": AnalyseOption,
    "combine": CombineInformation,
    "answer": AnswerDirectly,
    "think": AnswerStepByStep,
    "take": PickMostPlausible,
    "remove": PickMostWrong,
    "classify": ClassifyOption,
    "write": WriteAnswers,
    "number": AnswerByNumber,
}
"""The signature of each built-in step, by the name under which profiles have its prompts."""

__all__ = [
    "BUILT_IN",
    "AnalyseOption",
    "AnswerByNumber",
    "AnswerDirectly",
    "AnswerStepByStep",
    "ClassifyOption",
    "CombineInformation",
    "ExcludeOptions",
    "GiveReason",
    "PickMostPlausible",
    "PickMostWrong",
    "Verdict",
    "WriteAnswers",
    "for_several",
]
