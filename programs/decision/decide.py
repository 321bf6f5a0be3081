"""`decide`, the one place where scores become an answer. It is pure: it asks no model, and keeps no state."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rexgot.option import parent_of, with_parents
from rexgot.programs.decision.catch_alls import CatchAlls
from rexgot.programs.decision.priors import ANY, Select, ShippedPrior
from rexgot.programs.decision.rule import DecisionRule, log_odds
from rexgot.programs.decision.sets import SetDistribution
from rexgot.programs.evidence import Scores
from rexgot.question import Question

_NO_THRESHOLD = 0.5


class Majority(NamedTuple):
    """The outcome of a vote between written verdicts."""

    answer: list[int]
    probabilities: list[float]


class Tally(NamedTuple):
    """All that the paths found: a score per option, and the prior that belongs to those scores.

    If the paths only voted, the scores are the log-odds of their `majority`.
    """

    scores: Scores
    prior: ShippedPrior | None = None
    majority: Majority | None = None
    untrained: "Untrained | None" = None


class Untrained(NamedTuple):
    """The tags that a program's weights were not taught, and what the paths found without those weights."""

    tags: list[int]
    tally: Tally


class Policy(NamedTuple):
    """The settings that decide. A threshold other than one half cuts on the probabilities, whatever the metric."""

    select: Select = ANY
    threshold: float = _NO_THRESHOLD
    rule: DecisionRule | None = None


class _Group(NamedTuple):
    """Options whose sets are independent of the other options'. `sets` may range over more, which are summed out."""

    options: Collection[int]
    sets: SetDistribution

    def probability_of(self, required: set[int], optional: set[int]) -> float:
        others = set(self.sets.options).difference(self.options)
        return self.sets.probability_of(required.intersection(self.options), optional | others)


class _Choice(NamedTuple):
    """An answer among the ordinary options."""

    answer: list[int]
    probabilities: list[float]
    groups: Sequence[_Group]


@dataclass(frozen=True)
class Decision:
    """The selected indexes, and each option's probability."""

    answer: list[int]
    probabilities: list[float]
    _catch_alls: CatchAlls
    _ordinary_options: Sequence[str]
    _groups: Sequence[_Group]

    @property
    def confidence(self) -> float:
        return self.probability_of(self.answer)

    def probability_of(self, answer: Collection[int]) -> float:
        """The probability that `answer` is exactly right. A parent that its child implies adds no doubt."""
        return _probability_of(self._catch_alls.places_in(answer), self._ordinary_options, self._groups)


def decide(question: Question, tally: Tally, policy: Policy, vectors: np.ndarray | None = None) -> Decision:
    """Choose the answer. `vectors` are the sentence vectors that the rule's similar examples read."""
    catch_alls = CatchAlls.of(question.options)
    ordinary, tally, vectors = without_catch_alls(question, tally, vectors)
    narrowed = policy._replace(select=catch_alls.narrowed(policy.select))
    if policy.rule or tally.untrained:
        choice = _with_labels(ordinary, tally, narrowed, policy.rule or _no_rule(tally), vectors)
    else:
        choice = _without_labels(tally, narrowed)
    choice = _with_parent_tags(ordinary.options, choice)

    probabilities = dict(zip(catch_alls.ordinary, choice.probabilities, strict=True))
    for index in catch_alls.none:
        probabilities[index] = _probability_of([], ordinary.options, choice.groups)
    for index in catch_alls.all:
        probabilities[index] = _probability_of(range(len(ordinary.options)), ordinary.options, choice.groups)
    answer = catch_alls.completed([catch_alls.ordinary[place] for place in choice.answer], policy.select)
    in_order = [probabilities[index] for index in range(len(question.options))]
    return Decision(answer, in_order, catch_alls, ordinary.options, choice.groups)


def without_catch_alls(
    question: Question, tally: Tally, vectors: np.ndarray | None
) -> tuple[Question, Tally, np.ndarray | None]:
    """The same question and findings, of its ordinary options alone."""
    catch_alls = CatchAlls.of(question.options)
    if catch_alls.are_absent:
        return question, tally, vectors
    kept = catch_alls.ordinary
    gold = None if question.answer is None else catch_alls.places_in(question.answer)
    question = question.model_copy(update={"options": [question.options[index] for index in kept], "answer": gold})
    if vectors is not None:
        # The first vector is the dialogue's.
        vectors = vectors[[0, *(index + 1 for index in kept)]]
    return question, _of_ordinary_options(tally, catch_alls), vectors


def _of_ordinary_options(tally: Tally, catch_alls: CatchAlls) -> Tally:
    kept = catch_alls.ordinary
    majority, untrained = tally.majority, tally.untrained
    if majority:
        majority = Majority(_places(majority.answer, kept), [majority.probabilities[index] for index in kept])
    if untrained:
        untrained = Untrained(_places(untrained.tags, kept), _of_ordinary_options(untrained.tally, catch_alls))
    return Tally([tally.scores[index] for index in kept], tally.prior, majority, untrained)


def _places(indexes: Collection[int], among: Sequence[int]) -> list[int]:
    return [place for place, index in enumerate(among) if index in indexes]


def _with_parent_tags(options: Sequence[str], choice: _Choice) -> _Choice:
    probabilities = list(choice.probabilities)
    for index, probability in enumerate(choice.probabilities):
        for ancestor in _ancestors(options, index):
            probabilities[ancestor] = max(probabilities[ancestor], probability)
    return _Choice(with_parents(options, choice.answer), probabilities, choice.groups)


def _probability_of(answer: Collection[int], options: Sequence[str], groups: Sequence[_Group]) -> float:
    implied = {ancestor for index in answer for ancestor in _ancestors(options, index)}
    required = set(answer) - implied
    return math.prod(group.probability_of(required, implied) for group in groups)


def _no_rule(tally: Tally) -> DecisionRule:
    return DecisionRule(metric=tally.prior.metric if tally.prior else "em")


def _without_labels(tally: Tally, policy: Policy) -> _Choice:
    """A written majority stands, unless `select` forbids its size."""
    everyone = range(len(tally.scores))
    answer, sets = _chosen(_no_rule(tally), dict(enumerate(tally.scores)), tally.prior, policy)
    groups = [_Group(everyone, sets)]
    if tally.majority and policy.select.allows(len(tally.majority.answer)):
        return _Choice(tally.majority.answer, tally.majority.probabilities, groups)
    probabilities = sets.probabilities()
    return _Choice(answer, [probabilities.get(index, 0.0) for index in everyone], groups)


def _with_labels(
    question: Question, tally: Tally, policy: Policy, rule: DecisionRule, vectors: np.ndarray | None
) -> _Choice:
    """A tag that was added after the labels were given, or that was never right in them, is decided as with none."""
    names = rule.learned_names(question.options)
    added = [index for index, name in enumerate(names) if not name] if any(names) else []
    untrained = tally.untrained or Untrained([], tally)
    never_right = {index for index, name in enumerate(names) if name in rule.untaught}
    untaught = sorted(never_right.union(untrained.tags).difference(added))
    answer, probabilities, groups = _of_unlearned_tags(added + untaught, untrained.tally, policy)

    # The rule was fitted with the untaught tags among the others, and without the added ones.
    adjusted = rule.adjusted(tally.scores, question, vectors)
    scores = {index: score for index, score in enumerate(adjusted) if index not in added}
    learned = [index for index in scores if index not in untaught]
    select = policy.select._replace(fewest=max(0, policy.select.fewest - len(answer)))
    chosen, sets = _chosen(rule, scores, tally.prior, policy._replace(select=select))
    marginals = sets.probabilities()
    probabilities |= {index: marginals.get(index, 0.0) for index in learned}
    # An untaught tag stays chosen only if `select` would otherwise go short.
    spare = [index for index in chosen if index in untaught and index not in answer]
    chosen = [index for index in chosen if index in learned]
    chosen += spare[: max(0, select.fewest - len(chosen))]

    ranked = sorted(answer + chosen, key=lambda index: -probabilities[index])
    most = len(ranked) if policy.select.allows(len(ranked)) else int(min(select.most, len(ranked)))
    in_order = [probabilities[index] for index in range(len(names))]
    return _Choice(sorted(ranked[:most]), in_order, [*groups, _Group(learned, sets)])


def _of_unlearned_tags(
    tags: list[int], tally: Tally, policy: Policy
) -> tuple[list[int], dict[int, float], list[_Group]]:
    """Those of them that are selected without labels, and their probabilities."""
    if not tags:
        return [], {}, []
    plain = _without_labels(tally, policy)
    probabilities = {index: plain.probabilities[index] for index in tags}
    scores = dict(zip(tags, log_odds(list(probabilities.values()), least=1e-12), strict=True))
    group = _Group(tags, DecisionRule().distribution(scores))
    return [index for index in plain.answer if index in tags], probabilities, [group]


def _chosen(
    rule: DecisionRule, scores: Mapping[int, float | None], prior: ShippedPrior | None, policy: Policy
) -> tuple[list[int], SetDistribution]:
    sets = rule.distribution(scores, prior, policy.select)
    if policy.threshold != _NO_THRESHOLD:
        return sets.above(policy.threshold), sets
    answer = sets.best(rule.metric)
    if not answer and rule.avoids_empty and sets.probability_of([]) < 0.5:
        answer = rule.distribution(scores, prior, Select(1, policy.select.most)).best(rule.metric)
    return answer, sets


def _ancestors(options: Sequence[str], index: int) -> set[int]:
    return set(with_parents(options, [index])) - {index} if parent_of(options[index]) else set()
