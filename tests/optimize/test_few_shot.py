"""What shots teach the rule: when it is learned, who pays for it, and when it is out of date."""

import dspy
import pytest

import rexgot
from tests.fakes import FakeEngine, fake_lm, question, questions
from tests.optimize.test_rule_fitting import tickets

ASKED = question("+-+-", 500).inputs()


def few(shots=8, **settings):
    return rexgot.few_shot(rexgot.ReXGoT(**settings), questions(20), shots)


@pytest.mark.parametrize("model_is_set", [True, False])
def test_shots_teach_the_rule_and_are_billed_apart_from_the_questions(engine, model_is_set):
    test = tickets(20, start=100)
    with dspy.context(lm=dspy.settings.lm if model_is_set else None):
        program = rexgot.few_shot(rexgot.ReXGoT(), tickets(60), 30)
    assert len(engine.requests) == (30 if model_is_set else 0)
    before, after = (rexgot.evaluate(each, test) for each in (rexgot.ReXGoT(), program))
    assert after.summary.em > before.summary.em + 20 and "learned answer count" in after.summary.title
    assert [record.usage for record in after.records] == [record.usage for record in before.records]
    assert after.summary.learning_usage.calls == 30 and before.summary.learning_usage is None


@pytest.mark.parametrize("step", ["exclude", "combine"])
def test_the_rule_is_learned_again_for_another_model_on_any_step(engine, step):
    other = fake_lm(FakeEngine(skill=0.3, noise=1, name="other"))
    engine.skill = 1
    used = few()
    used(**ASKED)
    stale = used.lesson.rule
    with dspy.context(lm=None):
        fresh = few()
    for program in (used, fresh):
        getattr(program, step).set_lm(other)
    assert used(**ASKED).probabilities == fresh(**ASKED).probabilities
    assert used.lesson.rule != stale


def test_the_rule_is_learned_again_for_other_instructions(engine):
    program = few()
    program.exclude.signature = program.exclude.signature.with_instructions("Be stern.")
    program(**ASKED)
    assert any("Be stern." in prompt and "Hello number 500" not in prompt for prompt in engine.prompts)


def test_a_saved_program_holds_its_rule_and_asks_nothing_about_its_shots(engine):
    program = few()
    rexgot.save_program(program, "few.json")
    engine.requests.clear()
    assert rexgot.load_program("few.json")(**ASKED).probabilities == program(**ASKED).probabilities
    assert all("Hello number 500" in prompt for prompt in engine.prompts)


def test_a_threshold_applies_after_shots(engine):
    engine.skill = 0.5
    low, high = (few(threshold=threshold)(**ASKED).answer for threshold in (0.01, 0.999))
    assert (low, high) == ([0, 1, 2, 3], [])
