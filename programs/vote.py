"""The vote over paths."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from rexgot.errors import QuestionError
from rexgot.lm.embedding import embed
from rexgot.option import parent_of, with_parents
from rexgot.programs.decision.priors import Select, ShippedPrior
from rexgot.programs.decision.rule import DecisionRule, Scores, log_odds, unlearned_rule
from rexgot.programs.decision.similar import texts_to_encode
from rexgot.programs.graph import Graph, Path, Vote, VoteMethod
from rexgot.programs.settings import Settings
from rexgot.question import Question

Ballot = Sequence[float]


class Decision(NamedTuple):
    answer: list[int]
    probabilities: list[float]
    confidence: float


class NoVoteError(QuestionError):
    """No path's replies could be read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(f"none of {len(paths)} paths gave a vote; the first: {paths[0].error}")
        self.unparsed = len(paths)


def decide(question: Question, paths: list[Path], settings: Settings) -> Graph:
    """Count the vote, and let the decision rule choose the answer from the voters' mean scores."""
    if not (voters := [path for path in paths if path.error is None]):
        raise NoVoteError(paths)
    outcome = vote(ballots(voters), settings.vote, settings.threshold, [path.answer or [] for path in voters])
    answer, probabilities, prior = outcome.answer, list(outcome.probabilities), voters[0].prior
    counted = [path.scores for path in voters if settings.vote == "option" or path.answer == answer]
    scored = [scores for scores in counted if scores is not None]
    scores = list[float | None](log_odds(probabilities))
    if len(scored) == len(counted):
        # An option is excluded only if every path excluded it.
        known = [[score for score in column if score is not None] for column in zip(*scored, strict=True)]
        scores = [fmean(column) if column else None for column in known]
    rule, allowed = unlearned_rule(prior), settings.allowed
    if len(scored) == len(counted) or not allowed.fewest <= len(answer) <= allowed.most:
        answer, probabilities = rule.decide(scores, prior, allowed, settings.threshold)
    decision = Decision(answer, probabilities, rule.chance(scores, answer, prior, allowed))
    if settings.rule:
        decision = _learned(settings.rule, question, scores, prior, allowed, decision)
    for index in range(len(scores)):
        for ancestor in with_parents(question.options, [index]) if parent_of(question.options[index]) else ():
            decision.probabilities[ancestor] = max(decision.probabilities[ancestor], decision.probabilities[index])
    return Graph(
        question=question.question,
        options=question.options,
        reasoning=settings.reasoning or "scored",
        paths=paths,
        vote=outcome,
        answer=with_parents(question.options, decision.answer),
        probabilities=decision.probabilities,
        scores=scores,
        prior=prior,
        learned_rule=settings.rule is not None,
        confidence=decision.confidence,
    )


def _learned(
    rule: DecisionRule, question: Question, scores: Scores, prior: ShippedPrior | None, allowed: Select, plain: Decision
) -> Decision:
    """A tag that was added after the labels were given is decided as it would be with none."""
    adjusted, names = rule.adjusted(scores, question, vectors_for(rule, question)), rule.learned_names(question.options)
    known = [index for index, name in enumerate(names) if name or not any(names)]
    added = [index for index in plain.answer if index not in known]
    own = [adjusted[index] for index in known]
    allowed = Select(max(0, allowed.fewest - len(added)), allowed.most)
    chosen, chances = rule.decide(own, prior, allowed)
    probabilities = list((dict(enumerate(plain.probabilities)) | dict(zip(known, chances, strict=True))).values())
    answer = sorted([*added, *(known[place] for place in chosen)], key=lambda index: -probabilities[index])
    answer = sorted(answer[: int(min(allowed.most, len(answer)))])
    others = (chance if at in answer else 1 - chance for at, chance in enumerate(probabilities) if at not in known)
    return Decision(answer, probabilities, rule.chance(own, chosen, prior, allowed) * math.prod(others))


def vectors_for(rule: DecisionRule, question: Question) -> np.ndarray | None:
    return embed(rule.similar.encoder, texts_to_encode(question)) if rule.similar else None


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
    answers = [tuple(each) for each in chosen or (selected(ballot, threshold) for ballot in ballots)]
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
