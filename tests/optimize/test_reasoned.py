"""Demonstrations on an API or a chat model have real reasons and real earlier verdicts."""

import dspy
import pytest

import rexgot
from rexgot.optimize.reasoned import add_reasons
from rexgot.optimize.search.demonstrations import bootstrap
from tests.fakes import OPTION, fake_lm, field, oracle, question
from tests.programs.test_prompts import api as api
from tests.programs.test_prompts import chat_engine, with_own_reasons

SHOT = question("+--", 100)
ASKED = question("+-+-").inputs()


def given_the_answer(prompt):
    verdict = "right" if "is a right answer" in prompt or "answer is right" in prompt else "wrong"
    return f"This option is {verdict} because told so, {OPTION.findall(prompt)[-1][1]} is {verdict}."


def erring(prompt):
    """It takes one wrong option of the shot for right."""
    if "Say why," in prompt:
        return given_the_answer(prompt)
    return with_own_reasons(prompt.replace("odd thing n100x1", "apt thing n100x1"))


def demonstrations(server, program):
    """For each request on a new question, the last demonstration's request and reply."""
    server.bodies.clear()
    assert program(**ASKED).answer == [0, 2]
    return [[message["content"] for message in body["messages"][-3:-1]] for body in server.bodies]


def test_shots_show_the_models_own_reasons_and_earlier_verdicts(api):
    program = rexgot.few_shot(rexgot.ReXGoT(effort="low"), [SHOT], 1)
    assert len(api.bodies) == program.lesson.usage.calls == 3
    (_, first), (second, _), (third, _) = demonstrations(api, program)
    assert field(first, "reason") == "(B) It speaks of n100x1.\n(C) It speaks of n100x2."
    assert field(second, "exclusions") == "(B) excluded: It speaks of n100x1.\n(C) excluded: It speaks of n100x2."
    assert field(third, "analysis").startswith("(A) reasonable: It speaks of n100x0.\n(B) unreasonable")


def test_where_the_model_errs_it_writes_the_reason_with_the_answer_given(api):
    api.write = erring
    _, (_, second), (asked, third) = demonstrations(api, rexgot.few_shot(rexgot.ReXGoT(effort="low"), [SHOT], 1))
    assert field(second, "reason").splitlines()[:2] == ["(A) It speaks of n100x0.", "(B) Told so, n100x1 is wrong."]
    assert "(B) unreasonable: Told so" in asked and field(third, "answer") == "<item>\nA\n</item>"
    assert field(third, "reason") == "(A) Told so, n100x0 is right.\n(B) Told so, n100x1 is wrong."


@pytest.mark.parametrize("name", ["rexgot", "cot", "team"])
def test_a_model_that_keeps_to_no_format_still_gets_whole_demonstrations(api, name):
    api.write = lambda prompt: given_the_answer(prompt) if "Say why," in prompt else "Hm."
    program = rexgot.few_shot(rexgot.load_program(name, paths=1), [SHOT], 1)
    api.write = oracle
    assert all("Told so" in field(reply, "reason") for _, reply in demonstrations(api, program))


def test_a_saved_program_holds_its_demonstrations_and_asks_nothing_about_its_shots(api):
    program = rexgot.few_shot(rexgot.ReXGoT(effort="low"), [SHOT], 1)
    rexgot.save_program(program, "few.json")
    assert demonstrations(api, rexgot.load_program("few.json")) == demonstrations(api, program)


def test_compile_gets_a_demonstration_for_every_step_though_the_model_errs(api):
    api.write = erring
    found = bootstrap(rexgot.ReXGoT(), [SHOT])
    for paths in (1, None):
        program = rexgot.ReXGoT(paths=paths)
        for step in program.steps:
            step.predictor.demos = found[step.name]
        shown = demonstrations(api, program)
        assert all("n100x" in field(reply, "reason") for _, reply in shown)
        assert all("(C) excluded" in asked for asked, reply in shown if "<excluded>" not in reply)


def test_labelled_questions_that_a_program_holds_can_be_given_reasons(api):
    program = dspy.LabeledFewShot().compile(rexgot.ReXGoT(effort="low"), trainset=[rexgot.as_example(SHOT)])
    add_reasons(program)
    (_, first), _, (third, _) = demonstrations(api, program)
    assert "(B) It speaks of n100x1." in first and "(A) reasonable: It speaks of n100x0." in third


def test_a_chat_model_that_scores_is_shown_shots_only_if_asked():
    for learn, shown in ((None, False), ("prompt", True)):
        engine = chat_engine()
        with dspy.context(lm=fake_lm(engine)):
            program = rexgot.few_shot(rexgot.ReXGoT(), [SHOT], 1, learn=learn)
            engine.requests.clear()
            program(**ASKED)
        assert engine.prompts and any("Hello number 100" in prompt for prompt in engine.prompts) == shown


def test_a_chat_models_shots_have_reasons_and_earlier_verdicts():
    engine = chat_engine(write=lambda prompt: given_the_answer(prompt) if "Say why," in prompt else oracle(prompt))
    with dspy.context(lm=fake_lm(engine)):
        program = rexgot.few_shot(rexgot.ReXGoT(reasoning="written", paths=1), [SHOT], 1, learn="prompt")
        program(**ASKED)
    shown = engine.prompts[-1].partition("Hello number 0")[0]
    assert "(B) excluded: This option is wrong because told so" in shown
    assert "(A) reasonable: Considered alone." in shown
