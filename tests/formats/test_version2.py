"""Files of format version 2. Never regenerate them."""

import json
import shutil
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.eval.run_folder import Run
from rexgot.lm.config import resolve
from tests.fakes import FakeEngine, fake_lm
from tests.formats.test_pinned import QUESTIONS, noise


@pytest.fixture(autouse=True)
def stored(isolated, tmp_path):
    shutil.copytree(Path(__file__).with_name("v2"), tmp_path, dirs_exist_ok=True)


@pytest.fixture
def base():
    engine = FakeEngine(name="google/flan-t5-base")
    engine.read = noise
    with dspy.context(lm=fake_lm(engine)):
        yield engine


def test_a_compiled_program_gives_the_probabilities_of_its_stored_run(base):
    program = rexgot.load_program("compiled.json")
    for asked, record in zip(QUESTIONS, Run.read(Path("run")).records, strict=True):
        result = program(**asked.inputs())
        assert (result.answer, result.probabilities) == (record.answer, pytest.approx(record.probabilities))


def test_a_run_resumes_and_reports(cli, base):
    summary = rexgot.evaluate(rexgot.load_program("compiled.json"), QUESTIONS, "run").summary
    assert not base.requests and summary.prior == "learned"
    assert cli("report", "run").code == cli("report", "compiled.json").code == 0
    assert json.loads(Path("compiled.json").read_text())["format_version"] == 2


def test_a_config_opens():
    spec = resolve("mixed")[1]
    assert (spec.route, spec.max_tokens, spec.steps["exclude"][0]) == (("anthropic", "toy"), 900, "flan-t5-base")
