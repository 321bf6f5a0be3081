"""The vote over paths."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from rexgot.programs.graph import Vote, VoteMethod

Ballot = Sequence[float]


def selected(probabilities: Ballot, threshold: float) -> list[int]:
    return [index for index, probability in enumerate(probabilities) if probability > threshold]


def vote(ballots: Sequence[Ballot], method: VoteMethod = "option", threshold: float = 0.5) -> Vote:
    """Count ballots, each a path's probability per option.

    `option` selects each option whose mean is above the threshold; on the threshold, the first path decides.
    `path` takes the answer that most paths gave; among equals, the one nearest the means, then the earliest.
    """
    answers = [tuple(selected(ballot, threshold)) for ballot in ballots]
    means = _means(ballots)
    if method == "option":
        tied = {index for index, mean in enumerate(means) if math.isclose(mean, threshold, abs_tol=1e-12)}
        answer = sorted((set(selected(means, threshold)) - tied) | (tied & set(answers[0])))
        probabilities, tie = means, bool(tied)
    else:
        tally = Counter(answers)
        leaders = [candidate for candidate, count in tally.items() if count == max(tally.values())]
        winner = max(leaders, key=lambda candidate: round(sum(means[index] - threshold for index in candidate), 9))
        answer, tie = list(winner), len(leaders) > 1
        probabilities = _means([ballot for ballot, given in zip(ballots, answers, strict=True) if given == winner])
    counts = [sum(index in given for given in answers) for index in range(len(means))]
    return Vote(method=method, voters=len(ballots), counts=counts, probabilities=probabilities, answer=answer, tie=tie)


def settled(ballots: Sequence[Ballot], threshold: float, margin: float) -> bool:
    """Whether every option's summed lead over the threshold, or its deficit, has reached `margin`."""
    return bool(ballots) and min(_leads(ballots, threshold)) >= margin


def contested(ballots: Sequence[Ballot], threshold: float, margin: float, at_least: int) -> list[int]:
    """The options whose lead is below `margin`, made up to `at_least` with the next closest."""
    leads = _leads(ballots, threshold)
    closest = sorted(range(len(leads)), key=leads.__getitem__)
    return sorted(closest[: max(at_least, sum(lead < margin for lead in leads))])


def _leads(ballots: Sequence[Ballot], threshold: float) -> list[float]:
    return [round(abs(mean - threshold) * len(ballots), 9) for mean in _means(ballots)]


def _means(ballots: Sequence[Ballot]) -> list[float]:
    return [fmean(column) for column in zip(*ballots, strict=True)]
