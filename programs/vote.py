"""The vote over paths, and the tally that it hands to `decide`."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from rexgot.errors import QuestionError
from rexgot.programs.decision.decide import Majority, Tally, Untrained
from rexgot.programs.decision.rule import log_odds
from rexgot.programs.graph import Path, Vote, VoteMethod, trained
from rexgot.programs.settings import Settings

Ballot = Sequence[float]


class NoVoteError(QuestionError):
    """No path's replies could be read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(f"none of {len(paths)} paths gave a vote; the first: {paths[0].error}")
        self.unparsed = len(paths)


def count_vote(paths: Sequence[Path], settings: Settings) -> Vote:
    voters = [path for path in trained(paths) if path.error is None]
    if not voters:
        raise NoVoteError(paths)
    return vote(ballots(voters), settings.vote, settings.threshold, [path.answer or [] for path in voters])


def tally_of(paths: Sequence[Path], outcome: Vote) -> Tally:
    """`outcome` is the vote of the trained paths. Any others get a tally of their own."""
    tally = _tally(trained(paths), outcome)
    others = [path for path in paths if path.decides and path.error is None]
    if not others:
        return tally
    their_vote = vote(ballots(others), outcome.method, chosen=[path.answer or [] for path in others])
    return tally._replace(untrained=Untrained(others[0].decides, _tally(others, their_vote)))


def _tally(paths: Sequence[Path], outcome: Vote) -> Tally:
    """The mean scores of the paths that count: all voters or, in a vote between whole paths, the winners."""
    voters = [path for path in paths if path.error is None]
    counted = [path for path in voters if outcome.method == "option" or path.answer == outcome.answer]
    scored = [path.scores for path in counted if path.scores is not None]
    prior = voters[0].prior
    if len(scored) < len(counted):
        return Tally(log_odds(outcome.probabilities), prior, Majority(outcome.answer, list(outcome.probabilities)))
    return Tally([_mean_score(scores) for scores in zip(*scored, strict=True)], prior)


def _mean_score(scores: Sequence[float | None]) -> float | None:
    """An option is ruled out only if every path ruled it out."""
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None


def ballots(paths: Sequence[Path]) -> list[list[float]]:
    return [path.probabilities for path in paths if path.probabilities is not None]


def selected(probabilities: Ballot, threshold: float) -> list[int]:
    return [index for index, probability in enumerate(probabilities) if probability > threshold]


def vote(
    ballots: Sequence[Ballot],
    method: VoteMethod = "option",
    threshold: float = 0.5,
    chosen: Sequence[Sequence[int]] = (),
) -> Vote:
    """Count ballots, each a path's probability per option. `chosen` are the paths' answers, if a rule chose them.

    `option` selects each option whose mean is above the threshold; on the threshold, the first path decides.
    `path` takes the answer that most paths gave; among equals, the one nearest the means, then the earliest.
    """
    answers = [list(answer) for answer in chosen] or [selected(ballot, threshold) for ballot in ballots]
    count = _per_option if method == "option" else _by_whole_path
    answer, probabilities, tie = count(ballots, answers, threshold)
    counts = [sum(index in given for given in answers) for index in range(len(probabilities))]
    return Vote(method=method, voters=len(ballots), counts=counts, probabilities=probabilities, answer=answer, tie=tie)


class _Count(NamedTuple):
    answer: list[int]
    probabilities: list[float]
    tie: bool


def _per_option(ballots: Sequence[Ballot], answers: Sequence[list[int]], threshold: float) -> _Count:
    means = _means(ballots)
    tied = {index for index, mean in enumerate(means) if math.isclose(mean, threshold, abs_tol=1e-12)}
    clear_winners = set(selected(means, threshold)) - tied
    return _Count(sorted(clear_winners | tied.intersection(answers[0])), means, tie=bool(tied))


def _by_whole_path(ballots: Sequence[Ballot], answers: Sequence[list[int]], threshold: float) -> _Count:
    means = _means(ballots)
    votes = Counter(map(tuple, answers))
    leaders = [list(answer) for answer, count in votes.items() if count == max(votes.values())]
    winner = max(leaders, key=lambda answer: round(sum(means[index] - threshold for index in answer), 9))
    winning_ballots = [ballot for ballot, answer in zip(ballots, answers, strict=True) if answer == winner]
    return _Count(winner, _means(winning_ballots), tie=len(leaders) > 1)


def settled(ballots: Sequence[Ballot], threshold: float, margin: float) -> bool:
    """Whether every option's summed margin over the threshold, or its deficit, has reached `margin`."""
    return bool(ballots) and min(_margins(ballots, threshold)) >= margin


def contested(ballots: Sequence[Ballot], threshold: float, margin: float) -> list[int]:
    """The options whose margin is below `margin`, or else the closest one."""
    margins = _margins(ballots, threshold)
    closest = sorted(range(len(margins)), key=margins.__getitem__)
    return sorted(closest[: max(1, sum(each < margin for each in margins))])


def _margins(ballots: Sequence[Ballot], threshold: float) -> list[float]:
    return [round(abs(mean - threshold) * len(ballots), 9) for mean in _means(ballots)]


def _means(ballots: Sequence[Ballot]) -> list[float]:
    return [fmean(column) for column in zip(*ballots, strict=True)]
