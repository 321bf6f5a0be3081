"""Where a run does well or badly: breakdowns, answer counts, calibration, review and step I's losses."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import BaseModel

from rexgot.eval.metrics import score
from rexgot.eval.records import Record, outcome
from rexgot.programs.steps import OptionExclusion
from rexgot.question import Question, shared_options

Pairs = Sequence[tuple[Question, Record]]

_BINS = 10


class Slice(BaseModel):
    questions: int
    f1: float
    em: float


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
    """In percent. `support` counts the questions where the tag is right; a score without a denominator is None."""

    precision: float | None
    recall: float | None
    support: int


class Reviewed(BaseModel):
    """The exact match, in percent, once this `share` of the rows, the least certain first, has been corrected."""

    share: float
    em: float
    errors_left: int


class Diagnostics(BaseModel):
    """`by_tag` is filled if all the questions have the same options, and `review` if all have a confidence."""

    by_question_type: dict[str, Slice]
    by_correct_options: dict[str, Slice]
    multi_answer: Slice | None
    answer_counts: list[CountCell]
    calibration: Calibration | None
    exclusions: Exclusions | None
    by_tag: dict[str, TagScores] = {}
    review: list[Reviewed] = []


def diagnose(pairs: Pairs) -> Diagnostics:
    counts = Counter((len(question.gold), len(record.answer or ())) for question, record in pairs)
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
        by_tag={tag: _tag_scores(pairs, tag) for tag in shared_options([question for question, _ in pairs])},
        review=_review(pairs),
    )


def _tag_scores(pairs: Pairs, tag: str) -> TagScores:
    places = [(question.options.index(tag), question.gold, record.answer or []) for question, record in pairs]
    right, chosen = np.array([(index in gold, index in answer) for index, gold, answer in places]).T
    precision, recall = (100 * np.sum(right & chosen) / each.sum() if each.any() else None for each in (chosen, right))
    return TagScores(precision=precision, recall=recall, support=right.sum())


def _review(pairs: Pairs) -> list[Reviewed]:
    if not pairs or any(record.confidence is None for _, record in pairs):
        return []
    wrong = [record.answer != question.gold for question, record in sorted(pairs, key=lambda pair: pair[1].certainty)]
    left = {tenths / 10: sum(wrong[len(wrong) * tenths // 10 :]) for tenths in range(11)}
    return [Reviewed(share=share, em=100 - 100 * each / len(wrong), errors_left=each) for share, each in left.items()]


def _slices(pairs: Pairs, key: Callable[[Question], str | int]) -> dict[str, Slice]:
    groups = defaultdict(list)
    for question, record in pairs:
        groups[key(question)].append(outcome(question, record))
    return {
        str(name): Slice(questions=len(groups[name]), **score(groups[name]).model_dump(include={"f1", "em"}))
        for name in sorted(groups)
    }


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
    seen: Counter[str] = Counter()
    for question, record in pairs:
        paths = record.graph.paths if record.graph else []
        steps = [step for path in paths for step in path.steps if step.name == OptionExclusion.name]
        for index in question.gold if steps else ():
            kept = any((node := step.nodes[index]) and node.right for step in steps)
            seen.update(gold=1, lost=not kept and index not in (record.answer or ()))
        for step in steps:
            for index, node in enumerate(step.nodes):
                kind, excluded = "right" if index in question.gold else "wrong", bool(node and not node.right)
                seen[f"{kind}_options"] += 1
                seen[f"{kind}_excluded"] += excluded
                seen["recovered"] += kind == "right" and excluded and index in (record.answer or ())
    return Exclusions(**seen) if seen else None
