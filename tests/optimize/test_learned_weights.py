"""Shots and `compile` train a tiny random T5 for real."""

import json
import shutil
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.errors import RexgotWarning
from rexgot.optimize import learning
from rexgot.optimize.finetuning import brief, memory
from rexgot.optimize.finetuning.recipe import Recipe
from rexgot.storage import cache_folder
from tests.fakes import question, questions

TRAIN = questions(12, patterns=("+-", "-+"))
ASKED = question("+-", 500).inputs()


@pytest.fixture
def model(tiny, monkeypatch):
    """A random model learns slowly, so it takes large steps."""
    monkeypatch.setattr(Recipe, "learning_rate_for", lambda recipe, config: 0.02)
    monkeypatch.setattr(learning, "_ERRORS", 1e9)
    with dspy.context(lm=rexgot.load_lm(tiny())):
        yield


def few(**options):
    return rexgot.few_shot(rexgot.ReXGoT(), TRAIN, 4, **options)


def test_shots_train_weights_that_are_cached_saved_and_the_same_for_a_seed(model, monkeypatch):
    program = few()
    scores = program(**ASKED).graph.scores
    assert scores != few(learn="rule")(**ASKED).graph.scores
    assert rexgot.evaluate(program, [question("+-", 500)]).summary.learned == "rule and weights"
    rexgot.save_program(program, "few.json")
    with monkeypatch.context() as untrainable:
        untrainable.delattr(brief, "trained_briefly")
        assert few().lesson == program.lesson
        shutil.rmtree(cache_folder() / "weights")
        assert rexgot.load_program("few.json")(**ASKED).graph.scores == scores
    assert few().lesson.weights.checksum == program.lesson.weights.checksum


def test_if_training_cannot_fit_it_says_so_and_learns_the_rule(model, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda device: 0)
    with pytest.warns(RexgotWarning, match="weights were left alone: training .* needs about"):
        program = few()
    assert rexgot.evaluate(program, [question("+-", 500)]).summary.learned == "rule without weights"


def test_a_compiled_program_carries_its_weights_into_shots_and_fine_tuning(model):
    compiler = rexgot.Compiler(trials=1, learn="weights")
    compiled = compiler.compile(rexgot.ReXGoT(), trainset=TRAIN)
    report = compiled.origin.report
    assert [change["what"] for change in report["changes"]] == ["Weights"]
    assert sum(part["gain"]["em"]["value"] for part in report["parts"]) == report["held_out"]["gain"]["em"]["value"] > 0
    Path("made").mkdir()
    compiled.save("made/compiled.json")
    shutil.rmtree(cache_folder() / "weights")
    Path("made").rename("moved")
    loaded = rexgot.load_program("moved/compiled.json")
    assert loaded(**ASKED).answer == [0]
    further = rexgot.few_shot(loaded, questions(8, start=50), 4).lesson.weights
    assert further.checksum != loaded.settings.weights.checksum
    tuned = rexgot.finetune(loaded, TRAIN, "tuned", epochs=1)
    assert json.loads(Path("tuned/training.json").read_text())["setup"]["adapter"] == loaded.settings.weights.checksum
    assert not tuned.settings.weights.calibrated
