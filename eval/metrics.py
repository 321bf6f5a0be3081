"""Exact match and the three F1 measures, over a data set or as DSPy metrics."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel


class Outcome(NamedTuple):
    """One answered question."""

    gold: Collection[int]
    answer: Collection[int]
    options: int


class Scores(BaseModel):
    """In percent.

    Attributes:
        f1: Macro-F1: the mean of the F1 of yes and of no, over all (question, option) pairs.
        micro_f1: The F1 of yes, over all pairs.
        mcci_f1: The harmonic mean of mean precision and mean recall per question, which MCCI calls macro-F1.
    """

    f1: float
    em: float
    micro_f1: float
    mcci_f1: float


def tally(outcome: Outcome) -> tuple[float, ...]:
    """What one question adds to the sums that every metric is computed from."""
    gold = set(outcome.gold)
    answer = set(outcome.answer)
    hits = len(gold & answer)
    errors = len(gold ^ answer)
    rejections = outcome.options - hits - errors
    exact = errors == 0
    precision = hits / len(answer) if answer else float(not gold)
    recall = hits / len(gold) if gold else float(not answer)
    questions = 1
    return hits, rejections, errors, exact, precision, recall, questions


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom == 0, 1, bottom)


def from_sums(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric from summed tallies, which lie along the last axis."""
    hits, rejections, errors, exact, precision, recall, questions = np.moveaxis(sums, -1, 0)
    yes = _ratio(2 * hits, 2 * hits + errors)
    no = _ratio(2 * rejections, 2 * rejections + errors)
    # As in scikit-learn, a label that occurs nowhere is left out of the mean.
    labels = (hits + errors > 0).astype(float) + (rejections + errors > 0)
    return {
        "f1": 100 * _ratio(yes + no, labels),
        "em": 100 * exact / questions,
        "micro_f1": 100 * yes,
        "mcci_f1": 100 * _ratio(2 * precision * recall, precision + recall) / questions,
    }


def score(outcomes: Sequence[Outcome]) -> Scores:
    """Score at least one answered question."""
    sums = np.array([tally(outcome) for outcome in outcomes], dtype=float).sum(axis=0)
    return Scores(**{name: float(value) for name, value in from_sums(sums).items()})


def exact_match(example: Any, prediction: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
    """A DSPy metric: 1 if the predicted set is the gold set, else 0. GEPA also gets feedback in words."""
    return _for_caller(float(set(example.answer) == set(prediction.answer)), example, prediction, pred_name)


def feedback(example: Any, prediction: Any) -> str:
    """What was wrong with an answer, in words."""
    gold = set(example.answer)
    answer = set(prediction.answer)
    lines = [f'"{example.options[index]}" is right, and was not selected.' for index in sorted(gold - answer)]
    lines += [f'"{example.options[index]}" is wrong, and was selected.' for index in sorted(answer - gold)]
    return " ".join(lines) or "The answer is exactly right."


def _for_caller(value: float, example: Any, prediction: Any, pred_name: Any) -> Any:
    """GEPA names the predictor that it is improving, and gets feedback beside the score."""
    if pred_name is None:
        return value
    import dspy

    return dspy.Prediction(score=value, feedback=feedback(example, prediction))


def macro_f1(example: Any, prediction: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
    """A DSPy metric: one question's macro-F1, from 0 to 1. While bootstrapping, only a perfect answer passes."""
    if trace is not None and pred_name is None:
        return exact_match(example, prediction)
    value = score([Outcome(example.answer, prediction.answer, len(example.options))]).f1 / 100
    return _for_caller(value, example, prediction, pred_name)
