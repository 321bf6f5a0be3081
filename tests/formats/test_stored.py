"""Files written by earlier releases. Never regenerate them: add a folder for each new format version."""

import json
import shutil
from pathlib import Path

import dspy
import pytest
import torch
from safetensors.torch import save_file

import rexgot
from rexgot.eval.run_folder import Run
from rexgot.lm.config import resolve
from rexgot.optimize.finetuning.record import TrainingRecord
from rexgot.storage import read_json
from tests.fakes import question


@pytest.fixture(autouse=True)
def stored(isolated, tmp_path):
    shutil.copytree(Path(__file__).with_name("v1"), tmp_path, dirs_exist_ok=True)


def write_adapter(folder):
    """No weights are kept in the repository, so this writes fixed ones under the names that version 1 stored."""
    shapes = json.loads((folder.parent / "adapter-shapes.json").read_text())
    tensors = {
        name: (torch.arange(rows * columns) % 7 - 3).view(rows, columns) / 64
        for name, (rows, columns) in shapes.items()
    }
    save_file(tensors, folder / "adapter_model.safetensors")


def test_a_run_opens_resumes_and_reports(cli, local):
    run = Run.read(Path("run"))
    assert [record.answer for record in run.records] == [[0, 2], [1, 2]] and run.summary.em == 100
    assert cli("eval", "questions.jsonl", "--out", "run").code == 0 and not local.requests
    assert cli("report", "run").code == 0


def test_an_experiment_and_its_comparison_open(cli, local):
    assert "Stored grid" in Path(cli("report", "comparison").out.strip()).read_text()
    assert cli("compare", "experiment.toml", "--out", "comparison").code == 0 and not local.requests


def test_a_compiled_program_keeps_its_settings_and_answers(cli, engine):
    program, file = rexgot.load_program("compiled.json"), json.loads(Path("compiled.json").read_text())
    stored = {key: value for key, value in file["settings"].items() if key != "steps"}
    assert stored.items() <= program.settings.model_dump(mode="json").items()
    assert program.settings.steps["analyse"].templates == ["plausible", "entailed-near", "entailed"]
    assert program(**question().inputs()).answer == [0, 2] and program.settings.rule.count_prior
    assert "n50x0" in engine.prompts[0], "its demonstration is shown"
    assert cli("report", "compiled.json").code == 0


def test_a_fine_tuned_folder_opens_with_its_record():
    write_adapter(Path("tuned"))
    checksum = rexgot.load_program("tuned").settings.weights.checksum
    assert read_json(Path("tuned/training.json"), TrainingRecord).checksum == checksum


def test_a_file_of_dspys_own_save_opens_by_itself_and_inside_another_module():
    class Outer(dspy.Module):
        def __init__(self):
            self.inner = rexgot.ReXGoT()

    state, outer = json.loads(Path("dspy-state.json").read_text()), Outer()
    outer.load_state({f"inner.{name}": value for name, value in state.items()})
    for program in (outer.inner, rexgot.load_program("dspy-state.json")):
        assert program.settings.threshold == 0.45 and len(program.analyse.predict.demos) == 1
        assert program.exclude.predict.signature.dump_state() == rexgot.OptionExclusion.signature.dump_state()


def test_a_config_opens():
    name, spec = resolve(None)
    assert (name, spec.precision, resolve("served")[1].output_price) == ("exact", "float32", 0.6)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("compiled.json", ["ask", "--program", "compiled.json"]),
        ("tuned/program.json", ["ask", "--program", "tuned"]),
        ("run/run.json", ["eval", "questions.jsonl", "--out", "run"]),
        ("run/summary.json", ["report", "run"]),
        ("comparison/comparison.json", ["report", "comparison"]),
    ],
)
def test_a_newer_or_torn_file_is_refused_by_name(cli, local, file, command):
    text = Path(file).read_text()
    Path(file).write_text(text.replace('"format_version": 1', '"format_version": 99'))
    assert cli(*command).is_one_line_error(file, "format_version 99")
    Path(file).write_text(text[:-30])
    assert cli(*command).is_one_line_error(file, "not valid JSON")
