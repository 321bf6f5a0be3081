import math
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rexgot.eval.metrics import Outcome, score
from rexgot.programs.decision.priors import CountShift, CountTable, Select, ShippedPrior
from rexgot.programs.decision.rule import DecisionRule, log_odds

TWO_WRONG = CountShift(right=[0], wrong=[-2, -2, 2, -2])
SHIPPED = ShippedPrior(right=[-1, 0.5, 1.5, -1], wrong=[-2, 0], longest=12)
SCORES = st.lists(st.floats(-4, 4) | st.none(), min_size=1, max_size=5).filter(lambda scores: any(scores))
PRIORS = st.sampled_from([None, TWO_WRONG, CountTable(by_options={3: [-1, 2, 0]})])


def subsets(options):
    return [list(each) for size in range(options + 1) for each in combinations(range(options), size)]


@given(SCORES, PRIORS, st.sampled_from([None, SHIPPED]), st.sampled_from(["any", "1", "0-2", "1+"]))
def test_for_em_the_answer_is_the_likeliest_set_and_the_marginals_add_up(scores, learned, shipped, select):
    rule, select = DecisionRule(slope=1.3, intercept=0.2, count_prior=learned), Select.parse(select)
    answer, marginals = rule.decide(scores, shipped, select)
    chances = {tuple(each): rule.chance(scores, each, shipped, select) for each in subsets(len(scores))}
    assert sum(chances.values()) == pytest.approx(1) and select.fewest <= len(answer) <= select.most
    assert chances[tuple(answer)] == pytest.approx(max(chances.values()))
    for index, marginal in enumerate(marginals):
        assert marginal == pytest.approx(sum(chance for each, chance in chances.items() if index in each))


def test_a_sets_chance_is_its_scores_times_the_prior_of_its_size_over_the_sets_of_that_size():
    def chance(answer):
        return DecisionRule().chance([1.0, 0.5, -2.0], answer, SHIPPED)

    assert chance([0, 1]) / chance([]) == pytest.approx(math.exp(1.5 + 1.5 + 1) / 3)
    assert chance([0, 1, 2]) / chance([]) == pytest.approx(math.exp(-0.5 - 1 - 2 + 1))


@given(st.lists(st.floats(-4, 4), min_size=3, max_size=3), PRIORS)
def test_for_f1_no_set_has_a_higher_expected_f1(scores, prior):
    rule = DecisionRule(metric="f1", count_prior=prior)

    def expected(answer):
        return sum(rule.chance(scores, gold) * score([Outcome(gold, answer, 3)]).f1 for gold in subsets(3))

    assert expected(rule.decide(scores)[0]) == pytest.approx(max(map(expected, subsets(3))))


def test_the_count_prior_decides_doubtful_cases_and_yields_to_certainty():
    doubtful = log_odds([0.8, 0.4, 0.3, 0.2])
    assert DecisionRule().decide(doubtful)[0] == [0]
    assert DecisionRule(count_prior=TWO_WRONG).decide(doubtful)[0] == [0, 1]
    assert DecisionRule(count_prior=TWO_WRONG).decide([7] * 4)[0] == [0, 1, 2, 3]


def test_a_threshold_cuts_on_the_probabilities_within_the_select():
    scores = log_odds([0.9, 0.7, 0.3])
    assert [DecisionRule().decide(scores, threshold=each)[0] for each in (0.2, 0.8)] == [[0, 1, 2], [0]]
    assert DecisionRule().decide(scores, select=Select(0, 2), threshold=0.01)[0] == [0, 1]


@pytest.mark.parametrize("metric", ["em", "f1"])
def test_200_certain_options_are_decided_without_overflow(metric):
    answer, probabilities = DecisionRule(metric=metric).decide([40.0, -40.0] * 100, SHIPPED)
    assert answer == list(range(0, 200, 2)) and probabilities[:2] == pytest.approx([1, 0], abs=0.01)


@pytest.mark.parametrize("text", ["", "two", "3-1", "-1", "1+2", "1.5", True])
def test_a_select_that_is_no_range_is_refused(text):
    with pytest.raises(ValueError, match="write it as 1, 0-2, 2"):
        Select.parse(text)
