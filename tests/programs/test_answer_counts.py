"""Questions with any number of right options, and any number of options."""

import json
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.errors import QuestionError, RexgotWarning
from rexgot.programs.asking.profile import Profiles, shipped
from rexgot.programs.catalog import PROGRAMS
from tests.fakes import LISTED, OPTION, FakeEngine, fake_lm, question, questions, write_questions

BASE = "google/flan-t5-base"


@pytest.fixture
def fitted():
    """A fake model that has the shipped weights of flan-t5-base."""
    engine = FakeEngine(name=BASE, skill=6)
    with dspy.context(lm=fake_lm(engine)):
        yield engine


def ask(pattern, name="rexgot", **settings):
    return rexgot.load_program(name, **settings)(**question(pattern).inputs())


@pytest.mark.parametrize("pattern", ["-", "+", "--", "++", "----", "++++", "-+---", "+++-", "-" * 10, "+" * 10])
@pytest.mark.parametrize("model", ["engine", "fitted"])
def test_none_one_or_all_can_be_the_answer(request, model, pattern):
    request.getfixturevalue(model)
    result = ask(pattern)
    assert result.answer == question(pattern).answer
    assert (result.graph.prior is not None) == (model == "fitted" and len(pattern) > 1)


def test_a_model_without_weights_rests_on_its_own_yes_and_no(engine):
    engine.lean = lambda prompt, kind, place: -1.5 if kind == "apt" else -2.5
    assert ask("++--").answer == []
    engine.lean = lambda prompt, kind, place: 2.5 if kind == "apt" else 1.5
    assert ask("++--").answer == [0, 1, 2, 3]


@pytest.mark.parametrize("reasoning", ["scored", "written"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_program_keeps_to_the_select(engine, name, reasoning):
    assert ask("-+-+-", name, reasoning=reasoning, select=1).answer in ([1], [3])
    many = ask("-+---", name, reasoning=reasoning, select="3+").answer
    assert 1 in many and len(many) >= 3


def test_step_one_leaves_enough_options_for_the_select(fitted):
    assert len(ask("+" + "-" * 9, select="6").answer) == 6


def test_a_select_that_a_question_cannot_meet_fails_that_question_alone(cli, local):
    with (
        dspy.context(lm=fake_lm(local)),
        pytest.raises(QuestionError, match="select 4\\+ needs more options than its 3"),
    ):
        ask("+-+", select="4+")
    assert not local.requests
    rows = write_questions(Path("rows.jsonl"), [question("+-+"), question("++++-", 1)])
    outcome = cli("eval", rows, "--select", "4+", "--json")
    assert (outcome.code, json.loads(outcome.out)["failed"], json.loads(outcome.out)["em"]) == (1, 1, 100)
    assert cli("eval", rows, "--select", "some").is_one_line_error("select", "0-2")


def test_later_steps_see_only_what_step_one_left(fitted):
    graph = ask("---+---+--", paths=1).graph
    exclusion, *later = graph.paths[0].steps
    left = [index for index, node in enumerate(exclusion.nodes) if node.right]
    analysed, combined = ([index for index, node in enumerate(step.nodes) if node] for step in later)
    assert left == combined == graph.answer == [3, 7] and analysed in ([3], [7])
    shown = {name for request in fitted.requests[1:] for _, name in OPTION.findall(repr(request))}
    assert shown == {f"n0x{index}" for index in left}


def test_the_summary_gives_the_prior_the_counts_and_step_ones_losses(cli, local):
    def summary(*flags):
        return json.loads(cli("eval", "rows.jsonl", *flags, "--json").out)

    write_questions(Path("rows.jsonl"), [question("+++-------", answer=[0, 1, 2, 9])])
    assert summary()["prior"] == "none"
    local.origin = BASE
    found = summary("--select", "0-2")
    assert (found["prior"], found["mean_selected"], found["mean_right"]) == ("shipped", 2, 4)
    shown = cli("eval", "rows.jsonl", "--select", "0-2").out
    assert all(
        text in shown
        for text in ("2.00 selected, 4.00 right", "1 of 4 right options", "the built-in estimate; select 0-2")
    )


def test_a_named_cicero_set_brings_its_select_and_a_grid_has_the_key(cli, local):
    with dspy.context(lm=fake_lm(local)):
        for program, selected in ((rexgot.ReXGoT(), 2), (rexgot.ReXGoT(select="any"), 1)):
            assert rexgot.evaluate(program, [question("+--")], name="cicero-v2:test").summary.mean_selected == selected
    write_questions(Path("rows.jsonl"), questions(2))
    Path("grid.toml").write_text(
        'programs = ["team", {program = "team", select = 1}]\ndata = "rows.jsonl"\nselect = "2+"'
    )
    rows = json.loads(cli("compare", "grid.toml", "--out", "grid", "--json").out)["rows"]
    assert [(row["select"], row["scores"]["em"]["value"]) for row in rows] == [("2+", 100), ("1", 0)]
    assert "team --select 2+" in Path("grid/results.md").read_text()


@pytest.mark.parametrize("reasoning", ["scored", "written"])
def test_200_options_cost_no_more_each_than_50(fitted, reasoning):
    fitted.noise = 1

    def tokens(options):
        asked = question("".join("+" if index % 25 == 7 else "-" for index in range(options)))
        run = rexgot.evaluate(rexgot.ReXGoT(reasoning=reasoning, paths=1), [asked])
        assert run.summary.em == 100
        return run.summary.usage.tokens / options

    assert tokens(200) < 1.3 * tokens(50)
    assert max(len(LISTED.findall(prompt.partition("Excluded so far")[0])) for prompt in fitted.prompts) <= 26


def test_options_past_z_have_two_letters_in_and_out(cli, local):
    options = question("-" * 27 + "+").options
    Path("rows.jsonl").write_text(
        json.dumps({"dialogue": ["Hi."], "question": "Why?", "options": options, "answer": "AB"})
    )
    assert json.loads(cli("eval", "rows.jsonl", "--out", "run", "--json").out)["em"] == 100
    assert (
        cli("predict", "rows.jsonl", "--out", "out.csv").code == 0 and "probability_AB" in Path("out.csv").read_text()
    )
    assert "Answer - AB" in cli("report", "run", "--mermaid", 1).out


def test_a_saved_program_keeps_its_constants(fitted, monkeypatch):
    fitted.skill = 0.5
    rexgot.save_program(rexgot.ReXGoT(), "program.json")
    before = ask("+-+-").probabilities
    monkeypatch.setattr("rexgot.programs.step.shipped", lambda: Profiles({"seq2seq": shipped().layers["seq2seq"]}))
    assert ask("+-+-", "program.json").probabilities == before != ask("+-+-").probabilities


@pytest.mark.parametrize(
    ("size", "adapter"), [("small", True), ("base", True), ("small", False), ("base", False), ("large", False)]
)
def test_each_size_has_a_calibration_of_its_own(engine, size, adapter):
    plain = ask("+-+-").probabilities
    with dspy.context(lm=fake_lm(FakeEngine(name=f"google/flan-t5-{size}"), adapter=adapter)):
        run = rexgot.evaluate(rexgot.ReXGoT(), [question("+-+-")])
    assert (run.summary.em, run.summary.warnings) == (100, []) and run.records[0].probabilities != plain
    assert run.summary.profile == f"google/flan-t5-{size}" + ("+adapter" if adapter else "")


@pytest.mark.parametrize(("model", "name"), [("engine", "rexgot"), ("engine", "forward"), ("fitted", "cot")])
def test_a_run_without_a_calibration_for_its_own_prompts_says_so(request, model, name):
    request.getfixturevalue(model)
    (warning,) = rexgot.evaluate(rexgot.load_program(name), [question()]).summary.warnings
    assert f"no calibration for the prompts of {name}" in warning


def test_flan_t5_finds_one_topic_among_many_and_none_where_there_is_none(flan):
    topics = "a train, a dentist, a piano, a wedding, a passport, a garden, a bicycle, a museum, a pizza, a kitten"
    options = [f"The speaker is talking about {topic}." for topic in topics.split(", ")]
    with dspy.context(lm=flan):
        answers = [
            rexgot.ReXGoT()(dialogue=[turn], question="What is the speaker talking about?", options=options).answer
            for turn in ("A: I would like to order a large pizza.", "A: My printer is out of ink.")
        ]
    assert answers == [[8], []]


def test_later_steps_are_asked_only_while_an_option_is_in_doubt(fitted):
    def steps(**settings):
        return [step.name for step in ask("+-+-", **settings).graph.paths[0].steps]

    assert steps() == ["exclude"] and ask("+-+-").graph.paths[0].skipped == ["analyse", "combine"]
    assert ask("+-+-", steps={"analyse": {"samples": 0}}).graph.paths[0].skipped == ["combine"]
    assert steps(paths=1) == ["exclude", "analyse", "combine"]
    fitted.skill = 0.1
    assert steps() == ["exclude", "analyse", "combine"]


def test_a_size_without_an_adapter_says_so_unless_none_was_wanted():
    engine = FakeEngine(name="google/flan-t5-xl")
    with dspy.context(lm=fake_lm(engine)), pytest.warns(RexgotWarning, match="no adapter for flan-t5-xl"):
        ask("+-")
    with dspy.context(lm=fake_lm(engine, adapter=False)):
        assert not rexgot.ReXGoT().cautions()


def test_a_run_that_did_not_record_its_prior_says_so(engine):
    run = rexgot.evaluate(rexgot.ReXGoT(), [question()])
    run.summary.prior = None
    assert "not recorded" in run._repr_html_()
