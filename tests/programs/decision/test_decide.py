import math
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rexgot.eval.metrics import Outcome, score
from rexgot.option import Option, with_parents
from rexgot.programs.decision.decide import Policy, Tally, decide
from rexgot.programs.decision.priors import ANY, CountShift, CountTable, Select, ShippedPrior
from rexgot.programs.decision.rule import DecisionRule, log_odds
from tests.fakes import question

TWO_WRONG = CountShift(right=[0], wrong=[-2, -2, 2, -2])
SHIPPED = ShippedPrior(right=[-1, 0.5, 1.5, -1], wrong=[-2, 0], longest=12)
SCORES = st.lists(st.floats(-4, 4) | st.none(), min_size=1, max_size=5).filter(lambda scores: any(scores))
PRIORS = st.sampled_from([None, TWO_WRONG, CountTable(by_options={3: [-1, 2, 0]})])


def subsets(options):
    return [list(each) for size in range(options + 1) for each in combinations(range(options), size)]


def decided(scores, rule=None, prior=None, select=ANY, threshold=0.5, **asked):
    return decide(question("-" * len(scores), **asked), Tally(scores, prior), Policy(select, threshold, rule))


@given(SCORES, PRIORS, st.sampled_from([None, SHIPPED]), st.sampled_from(["any", "1", "0-2", "1+"]))
def test_for_em_the_answer_is_the_likeliest_set_and_the_marginals_add_up(scores, learned, shipped, select):
    select = Select.parse(select)
    decision = decided(scores, DecisionRule(slope=1.3, intercept=0.2, count_prior=learned), shipped, select)
    chances = {tuple(each): decision.probability_of(each) for each in subsets(len(scores))}
    assert sum(chances.values()) == pytest.approx(1) and select.allows(len(decision.answer))
    assert decision.confidence == pytest.approx(max(chances.values()))
    for index, marginal in enumerate(decision.probabilities):
        assert marginal == pytest.approx(sum(chance for each, chance in chances.items() if index in each))


def test_a_sets_chance_is_its_scores_times_the_prior_of_its_size_over_the_sets_of_that_size():
    chance = decided([1.0, 0.5, -2.0], prior=SHIPPED).probability_of
    assert chance([0, 1]) / chance([]) == pytest.approx(math.exp(1.5 + 1.5 + 1) / 3)
    assert chance([0, 1, 2]) / chance([]) == pytest.approx(math.exp(-0.5 - 1 - 2 + 1))


@given(st.lists(st.floats(-4, 4), min_size=3, max_size=3), PRIORS)
def test_for_f1_no_set_has_a_higher_expected_f1(scores, prior):
    decision = decided(scores, DecisionRule(metric="f1", count_prior=prior))

    def expected(answer):
        return sum(decision.probability_of(gold) * score([Outcome(gold, answer, 3)]).f1 for gold in subsets(3))

    assert expected(decision.answer) == pytest.approx(max(map(expected, subsets(3))))


def test_the_count_prior_decides_doubtful_cases_and_yields_to_certainty():
    doubtful = log_odds([0.8, 0.4, 0.3, 0.2])
    assert decided(doubtful).answer == [0]
    assert decided(doubtful, DecisionRule(count_prior=TWO_WRONG)).answer == [0, 1]
    assert decided([7] * 4, DecisionRule(count_prior=TWO_WRONG)).answer == [0, 1, 2, 3]


@pytest.mark.parametrize("rule", [None, DecisionRule(avoids_empty=True)])
def test_a_threshold_cuts_on_the_probabilities_within_the_select(rule):
    scores = log_odds([0.9, 0.7, 0.3])
    assert [decided(scores, rule, threshold=each).answer for each in (0.2, 0.8, 0.99)] == [[0, 1, 2], [0], []]
    assert decided(scores, rule, select=Select(0, 2), threshold=0.01).answer == [0, 1]


@pytest.mark.parametrize(("scores", "best"), [([-25, -25, -13], 2), ([13, 25, -3], 1), ([-9999, -400, -9999], 1)])
def test_extreme_scores_keep_their_order(scores, best):
    decision = decided(scores, select=Select(1, 1))
    assert decision.answer == [best] and decision.confidence == pytest.approx(1, abs=1e-3)


def test_a_parent_that_its_child_implies_adds_no_doubt():
    options = [Option("delivery"), Option("late", parent="delivery"), Option("invoice")]
    decision = decided(log_odds([0.5, 0.998, 0.002]), options=options)
    assert decision.answer == [0, 1] and decision.probabilities == pytest.approx([0.998, 0.998, 0.002])
    assert decision.confidence == pytest.approx(0.998**2)


@given(st.lists(st.floats(-4, 4), min_size=4, max_size=4), st.sampled_from([None, {"a": 1.0, "b": -1.0}]))
def test_the_probabilities_of_all_answers_with_parents_add_up(scores, learned):
    options = [Option("a"), Option("b", parent="a"), Option("c", parent="b"), Option("d")]
    decision = decided(scores, learned and DecisionRule(option_bias=learned), SHIPPED, options=options)
    answers = {tuple(with_parents(options, each)) for each in subsets(4)}
    assert sum(map(decision.probability_of, answers)) == pytest.approx(1)


def test_few_labels_select_nothing_only_where_that_is_more_likely_than_not():
    doubtful = [-1.2, -1.0, -1.1, -1.3]
    rule = DecisionRule(avoids_empty=True)
    assert decided(doubtful).answer == [] and decided(doubtful, rule).answer == [1]
    assert decided(doubtful, rule).probabilities == decided(doubtful).probabilities
    assert decided([-4.2, -4.0, -4.1, -4.3], rule).answer == []


@pytest.mark.parametrize("metric", ["em", "f1"])
def test_200_certain_options_are_decided_without_overflow(metric):
    decision = decided([40.0, -40.0] * 100, DecisionRule(metric=metric), SHIPPED)
    assert decision.answer == list(range(0, 200, 2)) and decision.probabilities[:2] == pytest.approx([1, 0], abs=0.01)


@pytest.mark.parametrize("text", ["", "two", "3-1", "-1", "1+2", "1.5", True])
def test_a_select_that_is_no_range_is_refused(text):
    with pytest.raises(ValueError, match="write it as 1, 0-2, 2"):
        Select.parse(text)
