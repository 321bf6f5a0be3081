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
from rexgot.signatures.steps import AnalyseOption, CombineInformation, ExcludeOptions, for_several

__all__ = [
    "AnalyseOption",
    "AnswerByNumber",
    "AnswerDirectly",
    "AnswerStepByStep",
    "ClassifyOption",
    "CombineInformation",
    "ExcludeOptions",
    "PickMostPlausible",
    "PickMostWrong",
    "Verdict",
    "WriteAnswers",
    "for_several",
]
