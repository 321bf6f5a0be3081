from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rexgot.eval.metrics import Outcome, score
from rexgot.programs.rule import CountPrior, DecisionRule

TWO_WRONG = CountPrior(seen={4: {2: 90}, 5: {3: 30}})
PROBABILITIES = st.lists(st.floats(0.01, 0.99), min_size=1, max_size=5)
PRIORS = st.sampled_from([None, TWO_WRONG])


def subsets(options):
    return [list(each) for size in range(options + 1) for each in combinations(range(options), size)]


@given(PROBABILITIES, PRIORS)
def test_for_em_the_answer_is_the_likeliest_set_and_the_marginals_add_up(probabilities, prior):
    rule = DecisionRule(slope=1.3, intercept=0.2, count_prior=prior)
    answer, marginals = rule.decide(probabilities)
    chances = {tuple(each): rule.chance(probabilities, each) for each in subsets(len(probabilities))}
    assert sum(chances.values()) == pytest.approx(1)
    assert chances[tuple(answer)] == pytest.approx(max(chances.values()))
    assert marginals[0] == pytest.approx(sum(chance for each, chance in chances.items() if 0 in each))


@given(st.lists(st.floats(0.01, 0.99), min_size=3, max_size=3), PRIORS)
def test_for_f1_no_set_has_a_higher_expected_f1(probabilities, prior):
    rule = DecisionRule(metric="f1", count_prior=prior)

    def expected(answer):
        return sum(rule.chance(probabilities, gold) * score([Outcome(gold, answer, 3)]).f1 for gold in subsets(3))

    assert expected(rule.decide(probabilities)[0]) == pytest.approx(max(map(expected, subsets(3))))


def test_the_count_prior_decides_doubtful_cases_and_yields_to_certainty():
    doubtful = [0.8, 0.4, 0.3, 0.2]
    assert DecisionRule().decide(doubtful)[0] == [0]
    assert DecisionRule(count_prior=TWO_WRONG).decide(doubtful)[0] == [0, 1]
    assert DecisionRule(count_prior=TWO_WRONG).decide([1, 1, 1, 1])[0] == [0, 1, 2, 3]


def test_26_options_are_decided():
    assert DecisionRule(metric="f1").decide([0.99, 0.01] * 13)[0] == list(range(0, 26, 2))
