import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import rexgot
from rexgot.eval.metrics import Outcome, score
from tests.conftest import ROOT
from tests.fakes import question, questions

CICERO = ROOT.parent / "shared/data/cicero-v2"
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


@pytest.mark.skipif(not CICERO.exists(), reason="CICERO is not part of the repository")
@pytest.mark.parametrize(
    ("name", "everything", "first_two"),
    [
        ("val", (34.47, 0.00), (48.67, 13.57)),
        ("test-a", (35.87, 0.25), (47.58, 7.31)),
        ("test-a-varied", (35.35, 0.00), (48.03, 11.43)),
    ],
)
def test_rules_without_a_model_score_as_known(name, everything, first_two):
    rows = rexgot.load_data(CICERO / f"{name}.jsonl")
    for most, expected in ((26, everything), (2, first_two)):
        scores = score([Outcome(row.answer, range(len(row.options))[:most], len(row.options)) for row in rows])
        assert (round(scores.f1, 2), round(scores.em, 2)) == expected


def test_the_metrics_serve_dspy(engine):
    examples = [rexgot.as_example(row) for row in [*questions(3), question("+-+-", answer=[0])]]
    assert dspy.Evaluate(devset=examples, metric=rexgot.exact_match)(rexgot.ReXGoT()).score == 75
    near_miss = dspy.Prediction(answer=[0, 2])
    assert rexgot.macro_f1(examples[3], near_miss) == pytest.approx((2 / 3 + 4 / 5) / 2)
    assert rexgot.macro_f1(examples[3], near_miss, trace=[]) == 0
