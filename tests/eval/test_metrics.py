import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import rexgot
from rexgot.eval.metrics import Outcome, score
from tests.fakes import question, questions

LABELS = st.lists(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=8), min_size=1, max_size=6)


def chosen(pairs, side):
    return [index for index, pair in enumerate(pairs) if pair[side]]


@given(LABELS)
def test_the_metrics_agree_with_scikit_learn(labels):
    ours = score([Outcome(chosen(pairs, 0), chosen(pairs, 1), len(pairs)) for pairs in labels])
    gold, predicted = zip(*(pair for pairs in labels for pair in pairs), strict=True)
    rows = [[[index in chosen(pairs, side) for index in range(8)] for pairs in labels] for side in (0, 1)]
    assert ours.f1 == pytest.approx(100 * metrics.f1_score(gold, predicted, average="macro", zero_division=0))
    assert ours.micro_f1 == pytest.approx(100 * metrics.f1_score(gold, predicted, zero_division=0))
    assert ours.em == pytest.approx(100 * metrics.accuracy_score(*rows))


def test_mcci_f1_is_the_harmonic_mean_of_mean_precision_and_recall():
    precision, recall = (1 / 2 + 1) / 2, (1 + 1 / 3) / 2
    scores = score([Outcome([0], [0, 1], 4), Outcome([0, 1, 2], [2], 4)])
    assert scores.mcci_f1 == pytest.approx(200 * precision * recall / (precision + recall))


def test_a_worked_example():
    """3 hits, 2 false alarms, 1 miss and 4 rejections."""
    scores = score([Outcome([0, 1], [0, 1], 4), Outcome([0, 2], [0, 1], 3), Outcome([], [2], 3)])
    assert (scores.micro_f1, scores.em) == pytest.approx((100 * 6 / 9, 100 / 3))
    assert scores.f1 == pytest.approx(50 * (6 / 9 + 8 / 11))


def test_the_metrics_serve_dspy(engine):
    examples = [rexgot.as_example(row) for row in [*questions(3), question("+-+-", answer=[0])]]
    assert dspy.Evaluate(devset=examples, metric=rexgot.exact_match)(rexgot.ReXGoT()).score == 75
    near_miss = dspy.Prediction(answer=[0, 2])
    assert rexgot.macro_f1(examples[3], near_miss) == pytest.approx((2 / 3 + 4 / 5) / 2)
    assert rexgot.macro_f1(examples[3], near_miss, trace=[]) == 0
