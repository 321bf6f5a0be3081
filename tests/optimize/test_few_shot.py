"""What shots teach the rule: when it is learned, who pays for it, and when it is out of date."""

import dspy
import pytest

import rexgot
from rexgot.errors import InputError, ModelError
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


def shown_to_the_model(engine):
    return any("Hello number 500" in prompt and prompt.count("Hello number") > 1 for prompt in engine.prompts)


@pytest.mark.parametrize("learn", ["prompt", "rule", ["rule", "prompt"]])
def test_learn_picks_what_changes_and_the_run_says_so(engine, learn):
    program = rexgot.few_shot(rexgot.ReXGoT(), questions(20), 4, learn=learn)
    summary = rexgot.evaluate(program, [question("+-+-", 500)]).summary
    assert shown_to_the_model(engine) == ("prompt" in learn)
    assert program(**ASKED).graph.learned_rule == ("rule" in learn)
    assert (
        summary.learned == (learn if isinstance(learn, str) else "prompt and rule") and summary.learned in summary.title
    )


def test_what_cannot_be_learned_is_refused(server):
    with pytest.raises(InputError, match="use prompt, rule or weights"):
        rexgot.few_shot(rexgot.ReXGoT(), questions(20), 4, learn="everything")
    with dspy.context(lm=rexgot.load_lm("api")), pytest.raises(ModelError, match="is an API model"):
        rexgot.few_shot(rexgot.ReXGoT(), questions(20), 4, learn="weights")
    assert not server.bodies


TAGS = ["an apt thing late", "an odd thing lost", "an apt thing rare"]


def tagged(count, answer):
    return [question(number=number, options=TAGS, answer=answer) for number in range(count)]


def test_a_tag_with_no_positive_example_is_decided_as_before(engine):
    engine.skill = 1
    asked = question(number=500, options=TAGS).inputs()
    before = rexgot.ReXGoT()(**asked)
    after = rexgot.few_shot(rexgot.ReXGoT(), tagged(20, [1]), 16)(**asked)
    assert before.answer == [0, 2] and after.answer == [0, 1, 2]
    assert after.probabilities[::2] == before.probabilities[::2]


def test_labels_that_teach_nothing_move_the_rule_less_than_labels_that_agree(engine):
    engine.skill = 0
    mixed = [each.model_copy(update={"answer": [number % 3]}) for number, each in enumerate(tagged(20, []))]
    biases = [rexgot.few_shot(rexgot.ReXGoT(), train, 6).lesson.rule.option_bias for train in (mixed, tagged(20, [1]))]
    assert max(map(abs, biases[0].values())) < biases[1][TAGS[1]] / 2


def test_a_compiled_program_takes_shots_on_top_of_its_rule(engine):
    engine.skill = 0.5
    compiled = rexgot.ReXGoT(rule={"option_bias": dict(zip(TAGS, [0.0, 0.0, -4.0], strict=True))})
    asked = question(number=500, options=TAGS).inputs()
    assert compiled(**asked).answer == [0]
    assert rexgot.few_shot(compiled, tagged(20, [0, 1]), 16)(**asked).answer == [0, 1]
