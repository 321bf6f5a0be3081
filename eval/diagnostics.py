"""Where a run does well or badly: breakdowns, answer counts, calibration, review and step I's losses."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from statistics import harmonic_mean

import numpy as np
from pydantic import BaseModel, Field

from rexgot.eval.metrics import Outcome, score
from rexgot.eval.statistics import outcome
from rexgot.inference.records import Record
from rexgot.option import Option, key_of, name_of
from rexgot.programs.graph import trained
from rexgot.programs.steps import OptionExclusion
from rexgot.question import Question

Pairs = Sequence[tuple[Question, Record]]
_Verdicts = Sequence[bool | None]
"""Whether one path's step I kept each option; None for an option that it did not see."""

_BINS = 10
# Options count as tags once each is offered this often on average, or in half of the rows.
_OFTEN = 10
_CONFUSIONS_KEPT = 3


class Slice(BaseModel):
    """Some of the questions. They have no F1 of yes if no option is right or selected in any of them."""

    questions: int
    f1: float
    em: float
    micro_f1: float | None = None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Slice":
        scores = score(outcomes)
        any_yes = any(each.gold or each.answer for each in outcomes)
        return cls(questions=len(outcomes), f1=scores.f1, em=scores.em, micro_f1=scores.micro_f1 if any_yes else None)


class CountCell(BaseModel):
    true: int
    predicted: int
    questions: int


class Bin(BaseModel):
    options: int
    probability: float
    share_right: float


class Calibration(BaseModel):
    brier: float
    expected_error: float
    bins: list[Bin]


class Exclusions(BaseModel):
    """Counted over every path's step I. `recovered` are right options that it excluded and the answer has.

    `lost` is counted per question: the right options that every path excluded and the answer lacks, of `gold` in all.
    """

    right_options: int = 0
    right_excluded: int = 0
    recovered: int = 0
    wrong_options: int = 0
    wrong_excluded: int = 0
    lost: int = 0
    gold: int = 0


class TagScores(BaseModel):
    """In percent. `support` counts the questions where the tag is right; a score without a denominator is None.

    `judged` counts the questions that offered the tag, if not all did. The others say nothing of it.
    """

    precision: float | None
    recall: float | None
    support: int
    missed: int | None = None
    wrongly_given: int | None = None
    judged: int | None = Field(None, exclude_if=lambda count: count is None)

    @property
    def f1(self) -> float | None:
        """The tag's F1 of yes; None if it was never right and never given."""
        if self.precision is None and self.recall is None:
            return None
        return harmonic_mean([self.precision or 0.0, self.recall or 0.0])


class Reviewed(BaseModel):
    """The exact match, in percent, once this `share` of the rows, the least certain first, has been corrected."""

    share: float
    em: float
    errors_left: int


class Diagnostics(BaseModel):
    """`by_tag` is filled if the options come from one list, and `review` if all the answers have a confidence.

    `confusions` has, for a tag that was missed, those that were most often selected in error in the same rows.
    """

    by_question_type: dict[str, Slice]
    by_correct_options: dict[str, Slice]
    multi_answer: Slice | None
    answer_counts: list[CountCell]
    calibration: Calibration | None
    exclusions: Exclusions | None
    by_tag: dict[str, TagScores] = {}
    confusions: dict[str, dict[str, int]] = {}
    by_column: dict[str, dict[str, Slice]] = {}
    review: list[Reviewed] = []

    @property
    def on_tags(self) -> bool:
        return bool(self.by_tag)


def diagnose(pairs: Pairs) -> Diagnostics:
    counts = Counter((len(question.gold), len(record.answer or ())) for question, record in pairs)
    tags = tags_of(pairs)
    return Diagnostics(
        by_question_type=_slices(pairs, lambda question: question.kind),
        by_correct_options=_slices(pairs, lambda question: len(question.gold)),
        multi_answer=_slices(pairs, lambda question: len(question.gold) > 1).get("True"),
        answer_counts=[
            CountCell(true=true, predicted=predicted, questions=questions)
            for (true, predicted), questions in sorted(counts.items())
        ],
        calibration=_calibration(pairs),
        exclusions=_exclusions(pairs),
        by_tag=_by_tag(pairs, tags),
        confusions=_confusions(pairs, tags),
        review=_review(pairs),
    )


def by_value(values: Sequence[str], questions: Sequence[Question], records: Sequence[Record]) -> dict[str, Slice]:
    """The scores of the answered questions for each value of a column, the most frequent first."""
    groups = defaultdict(list)
    for value, question, record in zip(values, questions, records, strict=True):
        if record.answer is not None:
            groups[value].append(outcome(question, record))
    most_frequent_first = sorted(groups, key=lambda value: -len(groups[value]))
    return {value: Slice.of(groups[value]) for value in most_frequent_first}


def tags_of(pairs: Pairs) -> dict[str, str]:
    """Each tag's name by its key. Empty if the options are the rows' own, which shows in how seldom they recur."""
    names = {key_of(option): name_of(option) for question, _ in pairs for option in question.options}
    offers = sum(len(set(map(key_of, question.options))) for question, _ in pairs)
    recur = offers > len(names) and offers >= len(names) * min(len(pairs) / 2, _OFTEN)
    declared = any(isinstance(option, Option) for question, _ in pairs for option in question.options)
    return names if recur or declared else {}


def _judged(question: Question, record: Record) -> tuple[set[str], set[str]]:
    """The keys of the right tags, and of the selected ones."""
    keys = [key_of(option) for option in question.options]
    return {keys[index] for index in question.gold}, {keys[index] for index in record.answer or ()}


def _by_tag(pairs: Pairs, tags: dict[str, str]) -> dict[str, TagScores]:
    if not tags:
        return {}
    offered = Counter[str]()
    right = Counter[str]()
    chosen = Counter[str]()
    hits = Counter[str]()
    for question, record in pairs:
        gold, answer = _judged(question, record)
        offered.update(set(map(key_of, question.options)))
        right.update(gold)
        chosen.update(answer)
        hits.update(gold & answer)
    return {
        name: TagScores(
            precision=100 * hits[key] / chosen[key] if chosen[key] else None,
            recall=100 * hits[key] / right[key] if right[key] else None,
            support=right[key],
            missed=right[key] - hits[key],
            wrongly_given=chosen[key] - hits[key],
            judged=offered[key] if offered[key] < len(pairs) else None,
        )
        for key, name in tags.items()
    }


def _confusions(pairs: Pairs, tags: dict[str, str]) -> dict[str, dict[str, int]]:
    if not tags:
        return {}
    instead = defaultdict[str, Counter[str]](Counter)
    for question, record in pairs:
        gold, answer = _judged(question, record)
        for missed, selected in product(sorted(gold - answer), sorted(answer - gold)):
            instead[tags[missed]][tags[selected]] += 1
    return {tag: dict(others.most_common(_CONFUSIONS_KEPT)) for tag, others in instead.items()}


def _review(pairs: Pairs) -> list[Reviewed]:
    if not pairs or any(record.confidence is None for _, record in pairs):
        return []
    least_certain_first = sorted(pairs, key=lambda pair: pair[1].certainty)
    wrong = [record.answer != question.gold for question, record in least_certain_first]
    curve = []
    for tenths in range(11):
        corrected = len(wrong) * tenths // 10
        errors_left = sum(wrong[corrected:])
        curve.append(Reviewed(share=tenths / 10, em=100 - 100 * errors_left / len(wrong), errors_left=errors_left))
    return curve


def _slices(pairs: Pairs, key: Callable[[Question], str | int]) -> dict[str, Slice]:
    groups = defaultdict(list)
    for question, record in pairs:
        groups[key(question)].append(outcome(question, record))
    return {str(name): Slice.of(groups[name]) for name in sorted(groups)}


def _calibration(pairs: Pairs) -> Calibration | None:
    points = [
        (probability, index in question.gold)
        for question, record in pairs
        for index, probability in enumerate(record.probabilities or ())
    ]
    if not points:
        return None
    said, truth = np.array(points, dtype=float).T
    places = np.minimum((said * _BINS).astype(int), _BINS - 1)
    bins = [
        Bin(options=inside.sum(), probability=said[inside].mean(), share_right=truth[inside].mean())
        for inside in (places == place for place in np.unique(places))
    ]
    error = sum(each.options * abs(each.probability - each.share_right) for each in bins) / len(points)
    return Calibration(brier=np.mean((said - truth) ** 2), expected_error=error, bins=bins)


def _exclusions(pairs: Pairs) -> Exclusions | None:
    """What step I excluded; None if it never ran."""
    counts = Exclusions()
    for question, record in pairs:
        by_path = _first_step_verdicts(record)
        if not by_path:
            continue
        answer = record.answer or []
        for verdicts in by_path:
            _count_excluded(counts, verdicts, question.gold, answer)
        counts.gold += len(question.gold)
        counts.lost += _count_lost(by_path, question.gold, answer)
    return counts if counts.right_options or counts.wrong_options else None


def _first_step_verdicts(record: Record) -> list[_Verdicts]:
    paths = trained(record.graph.paths) if record.graph else []
    steps = [step for path in paths for step in path.steps if step.name == OptionExclusion.name]
    return [[node.right if node else None for node in step.nodes] for step in steps]


def _count_excluded(counts: Exclusions, verdicts: _Verdicts, gold: Sequence[int], answer: Sequence[int]) -> None:
    """Add one path's step I to `counts`."""
    for index, kept in enumerate(verdicts):
        excluded = kept is False
        if index in gold:
            counts.right_options += 1
            if excluded:
                counts.right_excluded += 1
            if excluded and index in answer:
                counts.recovered += 1
        else:
            counts.wrong_options += 1
            if excluded:
                counts.wrong_excluded += 1


def _count_lost(by_path: Sequence[_Verdicts], gold: Sequence[int], answer: Sequence[int]) -> int:
    """How many right options no path kept, and the answer lacks."""
    kept = {index for verdicts in by_path for index, verdict in enumerate(verdicts) if verdict}
    return sum(index not in kept and index not in answer for index in gold)
