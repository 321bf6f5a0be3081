"""Compiling scores the decision that the compiled program then serves."""

import dspy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rexgot
from rexgot.inference.records import answer_all, answered
from rexgot.optimize.rule.cross_validation import learn_rule
from rexgot.optimize.rule.fitter import RuleFitter
from rexgot.optimize.rule.labelled import labelled_rows
from tests.fakes import FakeEngine, fake_lm
from tests.formats.pinned import tagged


@settings(max_examples=8)
@given(
    select=st.sampled_from([None, "1", "0-2", "2+"]),
    threshold=st.sampled_from([0.5, 0.1, 0.8]),
    similar_std=st.sampled_from([0.0, 2.0]),
    seed=st.integers(0, 50),
)
def test_scored_and_served_answers_agree(select, threshold, similar_std, seed):
    questions = tagged(10, start=seed)
    program = rexgot.ReXGoT(select=select, threshold=threshold)
    fitter = RuleFitter("em", True, "fake", similar_std)
    with dspy.context(lm=fake_lm(FakeEngine(skill=0, noise=2))):
        rows = labelled_rows(answered(questions, answer_all(program, enumerate(questions))))
        rows = [row.with_vectors("fake") for row in rows]
        rule, _ = learn_rule(fitter, rows, program.settings.policy, seed)
        served = program.with_settings(rule=rule)
        for row in rows:
            assert served(**row.question.inputs()).answer == row.decided(served.settings.policy).answer


@pytest.mark.filterwarnings("ignore:the program learned from")
def test_the_score_that_compiling_reports_counts_parent_tags(engine):
    # With one tag at most, a child and its parent are both right only if the parent is added.
    compiled = rexgot.Compiler(trials=1, max_demos=0).compile(rexgot.ReXGoT(select="0-1"), trainset=tagged(60))
    reported = compiled.origin.report["held_out"]["candidate"]["em"]["value"]
    served = rexgot.evaluate(compiled, tagged(60)).summary.em
    assert abs(reported - served) < 5
