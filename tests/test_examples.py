import runpy
import sys

import pytest

import rexgot
from tests.conftest import ROOT
from tests.fakes import fake_lm


def run(monkeypatch, capsys, example, *models):
    monkeypatch.setattr(sys, "argv", [example, *models])
    runpy.run_path(str(ROOT / "examples" / example))
    return capsys.readouterr().out


@pytest.fixture
def guessing(monkeypatch, engine):
    """A fast model for the bundled questions, which hold no apt or odd thing."""
    engine.read = lambda prompt, asked: [
        [-(len(prompt + prefix) * place % 7) for place in range(len(asked["labels"]))] for prefix in asked["leads"]
    ]
    monkeypatch.setattr(rexgot, "load_lm", lambda name: fake_lm(engine), raising=False)


def test_swapping_a_local_model_for_an_api(monkeypatch, capsys, server):
    server.write = lambda prompt: "Answer: yes" if "<right>" in prompt else "Answer: A, C"
    local, api = run(monkeypatch, capsys, "swap_lm.py", "flan-t5-small", "api").splitlines()
    assert local.startswith("flan-t5-small: [") and api == "api: [0, 2] [1.0, 0.0, 1.0]"


def test_zero_against_few_shot(monkeypatch, capsys, guessing):
    zero, one = run(monkeypatch, capsys, "zero_against_few_shot.py").splitlines()
    assert zero.startswith("0-shot: F1") and one.startswith("1-shot: F1") and one.endswith(" 0 failed")


def test_compiling(monkeypatch, capsys, guessing):
    assert "Answer: [" in run(monkeypatch, capsys, "compile_program.py")
    assert rexgot.load_program("runs/compiled.json").origin.method == "search"
