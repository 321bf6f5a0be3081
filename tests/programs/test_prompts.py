"""What an API and a chat model are shown, and what becomes of the reasons that they write."""

import json
import re
import tomllib
from itertools import count

import dspy
import pytest

import rexgot
from rexgot.inference.forecast import forecast_of
from rexgot.lm.config import resolve
from rexgot.lm.outline import estimate_tokens
from rexgot.programs.asking.lettering import split_reasons
from tests.conftest import ROOT
from tests.fakes import FakeEngine, fake_lm, field, oracle, question, questions

TWELVE = question("-+-------+--")


def with_own_reasons(prompt):
    """A right reply, which gives each option that it is asked about a line of its own."""
    reply = oracle(prompt)
    if "Output format" not in prompt or "<analysis>" in prompt or "<option>" in prompt:
        return reply
    options = json.loads(field(prompt, "options"))
    about = [letter for letter, text in options.items() if "<excluded>" not in prompt or "odd" in text]
    lines = "\n".join(f"({letter}) It speaks of {options[letter].split()[-1]}." for letter in about)
    return reply.replace("That follows from the greeting.", lines)


@pytest.fixture
def api(server):
    server.write = with_own_reasons
    with dspy.context(lm=rexgot.load_lm("api", cache=False)):
        yield server


def requests(server):
    return [body["messages"][-1]["content"] for body in server.bodies]


def chat_engine(**settings):
    """It reads `Yes` as the fake model reads `yes`."""
    engine = FakeEngine(**settings)
    engine.family = "chat"
    read = engine.read
    engine.read = lambda prompt, asked: read(prompt, asked | {"labels": [*map(_lower_yes, asked["labels"])]})
    return engine


def _lower_yes(label):
    return "yes" if label == "Yes" else label


@pytest.mark.parametrize("paths", [None, 1])
def test_each_exclusion_keeps_its_letter_and_its_own_reason_and_kept_is_not_passed_on(api, paths):
    first = rexgot.ReXGoT(paths=paths)(**question("+-+-").inputs()).graph.paths[0].steps[0]
    assert [node.reason for node in first.nodes] == ["", "It speaks of n0x1.", "", "It speaks of n0x3."]
    shown = {field(prompt, "exclusions") for prompt in requests(api) if "<excluded>" not in prompt}
    assert shown == {"(B) excluded: It speaks of n0x1.\n(D) excluded: It speaks of n0x3."}


def test_one_reason_for_all_exclusions_hangs_on_none_of_them(api):
    api.write = oracle
    verdicts = rexgot.OptionExclusion()(**question("+-+-").inputs()).verdicts
    assert verdicts[1].reason == verdicts[3].reason != verdicts[0].reason == ""
    rexgot.ErrorAnalysis()(**question("+-+-").inputs(), exclusions=verdicts)
    assert field(requests(api)[-1], "exclusions") == "(B), (D) excluded: That follows from the greeting."


@pytest.mark.parametrize("echo", ["<item>B</item>", "(B) An odd thing n0x1. - Not reasonable\n(A) This one is fine."])
def test_a_copy_of_an_option_is_no_reason(api, echo):
    api.write = lambda prompt: oracle(prompt).replace("That follows from the greeting.", echo)
    verdicts = rexgot.OptionExclusion()(**question("+-").inputs()).verdicts
    assert [(verdict.right, verdict.reason) for verdict in verdicts] == [(True, ""), (False, "")]


def test_kept_is_not_passed_on_as_right_by_a_step_that_is_left_out_or_through_another_adapter(api):
    rexgot.ReXGoT(effort="low", steps={"analyse": {"samples": 0}})(**question("+-").inputs())
    assert "(A)" not in field(requests(api)[-1], "analysis")
    api.write = lambda prompt: '{"reason": "(B) No.", "excluded": ["B"], "answer": ["A"]}'
    with dspy.context(adapter=dspy.JSONAdapter()):
        assert rexgot.ReXGoT(effort="low")(**question("+-").inputs()).answer == [0]
    assert "(B) excluded: No." in requests(api)[-1] and '"right"' not in requests(api)[-1]


def test_options_keep_their_letters_when_only_some_are_shown(api):
    asked = question("---+" * 4)
    graph = rexgot.ReXGoT(effort="low")(**asked.inputs()).graph
    assert list(json.loads(field(requests(api)[-1], "options"))) == ["D", "H", "L", "P"]
    assert field(requests(api)[-1], "analysis").startswith("(D) reasonable: It speaks of n0x3.\n(H)")
    assert graph.answer == asked.gold and graph.paths[0].steps[1].nodes[7].reason == "It speaks of n0x7."
    assert rexgot.load_program("forward")(**question("+-+").inputs()).answer == [0, 2]
    assert list(json.loads(field(requests(api)[-2], "options"))) == ["B", "C"]


@pytest.mark.parametrize(
    ("text", "by_letter", "shared"),
    [
        ("(B) No bus.\n(D) No rain.\nIt was sunny.", {"B": "No bus.", "D": "No rain. It was sunny."}, ""),
        ("Two are out.\n- **B**: No bus.\n- **D:** No rain.", {"B": "No bus.", "D": "No rain."}, "Two are out."),
        ("(B), (D): Neither was said.", {"B": "Neither was said.", "D": "Neither was said."}, ""),
        ("Option B is odd. (D) No rain.", {"B": "Option B is odd.", "D": "No rain."}, ""),
        ("B. No bus.\nD) No rain.", {"B": "No bus.", "D": "No rain."}, ""),
        ("A friend came. B says so, unlike (D).", {}, "A friend came. B says so, unlike (D)."),
        ("(Z) No such option.", {}, "(Z) No such option."),
    ],
)
def test_a_reason_is_taken_apart_by_letter(text, by_letter, shared):
    assert split_reasons(text, "ABCD") == (by_letter, shared)


@pytest.mark.parametrize(
    ("name", "select", "sentence"),
    [
        ("rexgot", None, "Any number of these options may be right, or none."),
        ("rexgot", 2, "Exactly 2 of these options are right."),
        ("prompt", "1+", "At least 1 of these options is right."),
        ("cot", "0-2", "At most 2 of these options are right."),
        ("ccid", "1-3", "From 1 to 3 of these options are right."),
        ("mcci", 2, "Exactly 2 of these options are right."),
    ],
)
def test_select_reaches_every_prompt(api, name, select, sentence):
    api.write = lambda prompt: "Hm." if "Output format" in prompt and name == "rexgot" else oracle(prompt)
    assert rexgot.load_program(name, select=select, paths=1)(**question("+-+-").inputs()).answer == [0, 2]
    assert all(sentence in prompt for prompt in requests(api))
    assert not any("any number of them" in body["messages"][0]["content"] for body in api.bodies)


def test_select_is_stated_truly_of_a_part_of_the_list_and_beside_a_fallback(api):
    rexgot.load_program("forward", select=2)(**question("++---").inputs())
    assert [field(prompt, "select")[:9] for prompt in requests(api)] == ["Exactly 2", "At most 2", "At most 2"]
    rexgot.load_program("prompt", select=1)(**question(options=["apt thing a", "odd thing b", "Other"]).inputs())
    assert field(requests(api)[-1], "select") == "Exactly 1 of these options is right, unless none is."


@pytest.mark.parametrize(("paths_agree", "calls"), [(True, 6), (False, 8)])
def test_twelve_tags_take_at_most_eight_calls(api, paths_agree, calls):
    seen = count(paths_agree)
    api.write = lambda prompt: "Answer: A" if "<analysis>" in prompt and next(seen) == 0 else with_own_reasons(prompt)
    graph = rexgot.ReXGoT()(**TWELVE.inputs()).graph
    assert graph.answer == TWELVE.gold and len(api.bodies) == calls
    assert [node.reason for node in graph.paths[-1].steps[1].nodes] == [f"It speaks of n0x{at}." for at in range(12)]


def test_three_paths_make_the_papers_calls_and_its_experiment_uses_them(api):
    rexgot.ReXGoT(paths=3)(**TWELVE.inputs())
    assert len(api.bodies) == 3 * (1 + 12 + 1)
    assert {"program": "rexgot", "paths": 3} in tomllib.loads((ROOT / "configs/gpt-3.5.toml").read_text())["programs"]


def test_the_transcript_has_a_key_to_a_prompt_that_reletters_the_options(engine):
    asked = question("-+-++")
    ((prompt, reply),) = rexgot.ReXGoT(paths=1)(**asked.inputs()).graph.paths[0].steps[2].calls
    key = dict(re.findall(r"\((\w)\) = (\w)", reply))
    listed = dict(re.findall(r"^\((\w)\) (.*)$", prompt, re.MULTILINE))
    assert {own: listed[shown] for shown, own in key.items()} == {own: asked.options[ord(own) - 65] for own in "BDE"}
    assert "Key" not in rexgot.load_program("prompt")(**asked.inputs()).graph.paths[0].steps[0].calls[0][1]


@pytest.mark.parametrize("reasoning", ["scored", "written"])
def test_a_chat_models_three_steps_have_three_prompts(reasoning):
    with dspy.context(lm=fake_lm(chat_engine())):
        graph = rexgot.ReXGoT(reasoning=reasoning, paths=1)(**question("+-+-").inputs()).graph
    first, second, third = ({prompt for prompt, _ in step.calls} for step in graph.paths[0].steps)
    assert first and second and third and len(first | second | third) == len(first) + len(second) + len(third)
    assert graph.answer == [0, 2]


@pytest.mark.parametrize("shots", [2, 40])
def test_a_dry_run_counts_the_demonstrations_that_are_sent(api, shots):
    api.write = lambda prompt: re.sub(r"(It speaks of \w+)", r"\1" + " so" * 17, with_own_reasons(prompt))
    name, spec = resolve("api")
    spec = spec.model_copy(update={"max_input_tokens": 1200})
    long = [each.model_copy(update={"dialogue": each.dialogue * 12}) for each in questions(shots, start=50)]
    with dspy.context(lm=None):
        program = rexgot.few_shot(rexgot.load_program("prompt" if shots > 2 else "rexgot"), long, shots)
    foreseen = forecast_of(program, name, spec, questions(2))
    with dspy.context(lm=rexgot.load_lm("api", cache=False, max_input_tokens=1200)):
        rexgot.evaluate(program, questions(2))
    sent = sum(estimate_tokens(message["content"]) for body in api.bodies for message in body["messages"])
    assert foreseen.calls == len(api.bodies) and foreseen.tokens == pytest.approx(sent, rel=0.2)
