import runpy
import sys

import dspy
import pytest

import rexgot
from tests.conftest import ROOT
from tests.fakes import fake_lm

TAXI = {
    "dialogue": ["A: The last train left five minutes ago.", "B: Then I'll call a taxi."],
    "target": "Then I'll call a taxi.",
    "question": "What is or could be the motivation of the target?",
    "options": ["B wants to get home.", "B wants to buy a train.", "B does not want to wait until morning."],
}


def run(monkeypatch, capsys, example, *models):
    """The lines that an example prints."""
    monkeypatch.setattr(sys, "argv", [example, *models])
    runpy.run_path(str(ROOT / "examples" / example))
    return capsys.readouterr().out.splitlines()


@pytest.fixture
def guessing(monkeypatch, engine):
    """A fast model for the bundled questions, which hold no apt or odd thing."""
    engine.read = lambda prompt, asked: [
        [-(len(prompt + prefix) * place % 7) for place in range(len(asked["labels"]))] for prefix in asked["leads"]
    ]
    monkeypatch.setattr(rexgot, "load_lm", lambda name: fake_lm(engine), raising=False)


@pytest.mark.real_model
def test_swapping_a_local_model_for_an_api(monkeypatch, capsys, server):
    server.write = lambda prompt: "Answer: yes" if "<right>" in prompt else "Answer: A, C"
    local, api = run(monkeypatch, capsys, "swap_lm.py", "flan-t5-small", "api")

    with dspy.context(lm=rexgot.load_lm("flan-t5-small")):
        result = rexgot.ReXGoT()(**TAXI)
    assert local == f"flan-t5-small: {result.answer} {[round(each, 2) for each in result.probabilities]}"
    assert api == "api: [0, 2] [1.0, 0.0, 1.0]"


def test_zero_against_few_shot(monkeypatch, capsys, guessing):
    printed = run(monkeypatch, capsys, "zero_against_few_shot.py")

    test = rexgot.load_data("sample")
    one_shot = rexgot.few_shot(rexgot.ReXGoT(), rexgot.load_data("sample:train"), 1, evaluated=test)
    zero = rexgot.evaluate(rexgot.ReXGoT(), test).summary.intervals["f1"].text()
    one = rexgot.evaluate(one_shot, test).summary.intervals["f1"].text()
    assert zero != one, "equal scores could not show that the shot was used"
    assert printed == [f"0-shot: F1 {zero}, 0 failed", f"1-shot: F1 {one}, 0 failed"]


def test_compiling(monkeypatch, capsys, guessing):
    *notes, answer = run(monkeypatch, capsys, "compile_program.py")

    compiled = rexgot.load_program("runs/compiled.json")
    assert compiled.origin.method == "search"
    assert set(compiled.origin.dialogues) == {question.dialogue_key for question in rexgot.load_data("sample")}
    assert notes == compiled.origin.report["notes"]
    new = rexgot.load_data("sample:train")[0]
    selected = [new.options[index] for index in compiled(**new.inputs()).answer]
    assert selected, "an empty answer could not show that the right options were printed"
    assert answer == f"Answer: {selected}"
