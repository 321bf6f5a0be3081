import pytest

import rexgot
from rexgot.eval.diagnostics import diagnose
from rexgot.eval.statistics import intervals, paired_difference
from rexgot.eval.summary import scorecard
from rexgot.inference.records import Record
from tests.fakes import question, questions


def records(rows, right):
    return [Record(index=index, answer=row.answer if right(index) else []) for index, row in enumerate(rows)]


def test_intervals_resample_dialogues_and_not_questions():
    apart = questions(100)
    together = [question(number=index // 25) for index in range(100)]
    narrow, wide = (intervals(rows, records(rows, lambda index: index < 50))["em"] for rows in (apart, together))
    assert narrow.value == wide.value == 50
    assert (narrow.low, narrow.high) == pytest.approx((40, 60), abs=1.5)
    assert wide.high - wide.low >= 75


def test_a_paired_difference_sees_a_gain_that_separate_intervals_hide():
    rows = questions(100)
    better, worse = records(rows, lambda index: index < 58), records(rows, lambda index: index < 50)
    assert intervals(rows, better)["em"].low < intervals(rows, worse)["em"].high
    gain = paired_difference(rows, better, worse)["em"]
    assert gain.value == pytest.approx(8) and gain.low > 0


def test_a_failed_question_is_counted_and_not_scored():
    rows = [question("+-"), question("--", 1)]
    card = scorecard(rows, [Record(index=0, answer=[0]), Record(index=1, error="timeout")])
    assert (card.em, card.em_with_failures, card.failed, card.questions) == (100, 50, 1, 2)
    assert scorecard(rows[1:], [Record(index=0, error="timeout")]).f1 is None


def test_breakdowns_counts_and_calibration():
    found = diagnose(
        [
            (question("+-"), Record(index=0, answer=[0], probabilities=[0.75, 0.25])),
            (question("++", question="Any motivation?"), Record(index=1, answer=[0], probabilities=[0.75, 0.25])),
        ]
    )
    assert {name: each.em for name, each in found.by_question_type.items()} == {"cause": 100, "motivation": 0}
    assert (found.by_correct_options["1"].em, found.multi_answer.em) == (100, 0)
    assert [(cell.true, cell.predicted) for cell in found.answer_counts] == [(1, 1), (2, 1)]
    assert (found.calibration.brier, found.calibration.expected_error) == pytest.approx((0.1875, 0.25))


def test_right_options_that_step_one_excluded_are_counted(engine):
    engine.skill = -4
    lost = rexgot.evaluate(rexgot.ReXGoT(paths=1), [question("+-+-----")]).summary.diagnostics.exclusions
    assert (lost.right_options, lost.right_excluded, lost.lost, lost.wrong_excluded) == (2, 2, 2, 0)


def test_row_numbers_as_ids_do_not_narrow_an_interval():
    rows = [question(number=index // 25, id=str(index)) for index in range(100)]
    records = [Record(index=index, answer=row.gold if index < 50 else []) for index, row in enumerate(rows)]
    assert intervals(rows, records)["em"].text() == "50.0 [0.0, 100.0]"
