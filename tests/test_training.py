"""The written rows, and the recipe of the shipped adapters."""

import importlib
import json
import shutil
import sys
from itertools import islice
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.programs.asking import profile
from tests.conftest import ROOT
from tests.fakes import question


@pytest.fixture
def mix(monkeypatch):
    """The recipe's mix, of the written rows alone."""
    monkeypatch.syspath_prepend(ROOT / "training")
    module = importlib.import_module("mix")
    monkeypatch.setattr(module, "SETS", {})
    monkeypatch.setattr(module, "DERIVED", {})
    return module


def test_no_written_dialogue_is_both_trained_and_calibrated_on(mix):
    train, test = (
        {each.dialogue_key for each in islice(mix.Mix(Path(), split).questions(), 3000)} for split in ("train", "test")
    )
    # Terse replies, such as "yes that one", stand under several tag sets.
    assert len(test) > 200 and len(train & test) < 0.01 * len(test)


def test_every_shipped_adapter_is_whole_and_small():
    profiles = [profile.shipped().of([key]) for key in profile.shipped().layers]
    folders = [Path(each.adapter_weights.folder) for each in profiles if each.adapter]
    assert len(folders) >= 2
    assert all((folder / "adapter_model.safetensors").stat().st_size <= 20e6 for folder in folders)


def test_one_command_trains_ships_and_calibrates_an_adapter(mix, tiny, monkeypatch, request):
    model = str(Path(tiny()).resolve())
    shutil.copytree(profile.FOLDER, "profiles", ignore=shutil.ignore_patterns("*.safetensors"))
    Path("profiles/tiny.json").write_text(json.dumps({model: {"extends": "seq2seq"}}))
    monkeypatch.setattr(profile, "FOLDER", Path("profiles").resolve())
    request.addfinalizer(profile.shipped.cache_clear)
    profile.shipped.cache_clear()
    train = importlib.import_module("train")
    monkeypatch.setattr(train, "HELD_OUT", 4)
    arguments = [
        "--lm",
        model,
        "--name",
        "tiny-2",
        "--questions",
        "16",
        "--reasons",
        "4",
        "--calibration-questions",
        "12",
    ]
    monkeypatch.setattr(sys, "argv", ["train.py", "mix", *arguments])
    train.main()
    with dspy.context(lm=rexgot.load_lm(model)):
        summary = rexgot.evaluate(rexgot.ReXGoT(), [question()]).summary
    assert (summary.profile, summary.prior, summary.warnings) == (f"{model}+adapter", "shipped", [])
    with pytest.raises(SystemExit, match="saved programs may need it"):
        train.main()
