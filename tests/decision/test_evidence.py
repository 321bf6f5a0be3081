"""The rule of format version 1, on readings whose result can be worked out by hand."""

import math

import pytest

from rexgot.decision.constants import Reading
from rexgot.decision.evidence import probabilities


def readings(*values, step="exclude", yes_no=False, trained=False):
    return [[Reading(step, "any", value, value, 1.0, yes_no, trained, "")] for value in values]


def logistic(value):
    return 1 / (1 + math.exp(-value))


def test_a_list_only_ranks_and_step_two_counts_double():
    lean = math.tanh(0.5)
    assert probabilities(readings(7, 5)) == pytest.approx([logistic(lean), logistic(-lean)])
    assert probabilities(readings(1, -1, step="analyse", yes_no=True))[0] == pytest.approx(logistic(2 * lean))


def test_a_yes_counts_by_itself_only_beyond_90_percent():
    assert probabilities(readings(2, 2, yes_no=True)) == [0.5, 0.5]
    assert probabilities(readings(3.2, 3.2, yes_no=True)) == pytest.approx([logistic(1.5)] * 2)


def test_trained_log_odds_count_as_they_are():
    assert probabilities(readings(1, 3, trained=True)) == pytest.approx([logistic(1), logistic(3)])
