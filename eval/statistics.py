"""95% intervals by bootstrap over dialogues, since questions about one dialogue are not independent."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from rexgot.eval.metrics import Outcome, from_sums, tally
from rexgot.inference.records import Record, answered
from rexgot.question import Question, dialogue_numbers

_ESTIMATED = ("f1", "em", "micro_f1")
_RESAMPLES = 2000


def outcome(question: Question, record: Record) -> Outcome:
    assert record.answer is not None, "a failed question has no outcome"
    return Outcome(question.gold, record.answer, len(question.options))


class Estimate(BaseModel):
    value: float
    low: float
    high: float

    def text(self, signed: bool = False) -> str:
        style = "+z.1f" if signed else "z.1f"
        return f"{self.value:{style}} [{self.low:{style}}, {self.high:{style}}]"


Estimates = dict[str, Estimate]


def _sums_by_dialogue(pairs: Sequence[tuple[Question, Record]]) -> np.ndarray:
    tallies = defaultdict(list)
    for number, (question, record) in zip(dialogue_numbers([question for question, _ in pairs]), pairs, strict=True):
        tallies[number].append(tally(outcome(question, record)))
    return np.array([np.sum(rows, axis=0) for rows in tallies.values()], dtype=float)


def _resampled(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric on the data itself, then on resamples that depend only on the number of dialogues."""
    rng, dialogues = np.random.default_rng(0), len(sums)
    totals = [
        np.bincount(rng.integers(dialogues, size=dialogues), minlength=dialogues) @ sums for _ in range(_RESAMPLES)
    ]
    return from_sums(np.array([sums.sum(axis=0), *totals]))


def _estimate(values: np.ndarray) -> Estimate:
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return Estimate(value=values[0], low=low, high=high)


def intervals(questions: Sequence[Question], *runs: Sequence[Record]) -> Estimates:
    """The scores of the answered questions; empty if there are none. Several runs, such as seeds, are pooled."""
    pairs = [pair for records in runs for pair in answered(questions, records)]
    if not pairs:
        return {}
    values = _resampled(_sums_by_dialogue(pairs))
    return {name: _estimate(values[name]) for name in _ESTIMATED}


def paired_difference(questions: Sequence[Question], first: Sequence[Record], second: Sequence[Record]) -> Estimates:
    """`first` minus `second`, on the questions that both answered and the same resamples."""
    both = _answered_by_both(questions, first, second)
    if not both:
        return {}
    ahead = _resampled(_sums_by_dialogue([(question, record) for question, record, _ in both]))
    behind = _resampled(_sums_by_dialogue([(question, record) for question, _, record in both]))
    return {name: _estimate(ahead[name] - behind[name]) for name in _ESTIMATED}


def differing_dialogues(questions: Sequence[Question], first: Sequence[Record], second: Sequence[Record]) -> int:
    """How many dialogues have a question that both answered, and differently."""
    both = _answered_by_both(questions, first, second)
    return len(set(dialogue_numbers([question for question, one, other in both if one.answer != other.answer])))


def _answered_by_both(
    questions: Sequence[Question], first: Sequence[Record], second: Sequence[Record]
) -> list[tuple[Question, Record, Record]]:
    rows = zip(questions, first, second, strict=True)
    return [(question, one, other) for question, one, other in rows if None not in (one.answer, other.answer)]
