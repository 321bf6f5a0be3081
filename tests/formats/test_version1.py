"""Files of format version 1 open whole. Never regenerate them."""

import json
import shutil
from pathlib import Path

import dspy
import pytest
import torch
from safetensors.torch import save_file

import rexgot
from rexgot.errors import RexgotWarning
from rexgot.eval.run_folder import Run
from rexgot.lm.config import resolve
from rexgot.optimize.finetuning.record import TrainingRecord
from rexgot.storage import read_json
from tests.fakes import question

V1 = Path(__file__).with_name("v1")
PROGRAMS = {
    case["case"]: case["file"] for case in map(json.loads, (V1 / "pinned-programs.jsonl").read_text().splitlines())
}
pytestmark = pytest.mark.filterwarnings("ignore:.*compile or fine-tune it again", "ignore:this program was tuned for")


@pytest.fixture(autouse=True)
def stored(isolated, tmp_path):
    shutil.copytree(V1, tmp_path, dirs_exist_ok=True)


def write_adapter(folder):
    """No weights are kept in the repository, so this writes fixed ones under the names that version 1 stored."""
    shapes = json.loads((folder.parent / "adapter-shapes.json").read_text())
    tensors = {
        name: (torch.arange(rows * columns) % 7 - 3).view(rows, columns) / 64
        for name, (rows, columns) in shapes.items()
    }
    save_file(tensors, folder / "adapter_model.safetensors")


def test_a_run_opens_and_reports_but_is_not_mixed_with_todays_answers(cli, local):
    run = Run.read(Path("run"))
    assert [record.answer for record in run.records] == [[0, 2], [1, 2]] and run.summary.em == 100
    assert cli("eval", "questions.jsonl", "--out", "run").code == 2 and not local.requests
    assert cli("report", "run").code == 0


def test_an_experiment_and_its_comparison_open(cli, local):
    assert "Stored grid" in Path(cli("report", "comparison").out.strip()).read_text()
    assert cli("compare", "experiment.toml", "--out", "again").code == 0


def test_a_compiled_program_keeps_its_settings_and_says_once_to_compile_again(cli, engine):
    with pytest.warns(RexgotWarning, match="compile or fine-tune it again") as said:
        program = rexgot.load_program("compiled.json")
    stored = json.loads(Path("compiled.json").read_text())["settings"]
    kept = {key: value for key, value in stored.items() if key not in ("steps", "rule")}
    assert len(said) == 1 and kept.items() <= program.settings.model_dump(mode="json").items()
    assert {name: own.samples for name, own in program.settings.steps.items()} == {
        name: own["samples"] for name, own in stored["steps"].items()
    }
    assert program(**question().inputs()).answer == [0, 2] and program.settings.rule.count_prior
    assert "Hello number 50" in engine.prompts[0], "its demonstration is shown"
    assert cli("report", "compiled.json").code == 0


@pytest.mark.parametrize("case", PROGRAMS)
def test_each_program_keeps_its_demonstrations_and_answers(engine, case):
    Path("program.json").write_text(json.dumps(PROGRAMS[case]))
    program = rexgot.load_program("program.json")
    assert program(**question().inputs()).answer == [0, 2]
    for step in program.steps:
        stored = PROGRAMS[case]["steps"][step.name]["demos"]
        assert [demo["dialogue"] for demo in step.predictor.demos] == [demo["dialogue"] for demo in stored]
    first = PROGRAMS[case]["steps"][program.steps[0].name]["demos"]
    assert all(any(demo["dialogue"][0] in prompt for prompt in engine.prompts) for demo in first)


def test_a_demonstration_keeps_the_verdicts_that_it_held_as_prose(engine):
    Path("program.json").write_text(json.dumps(PROGRAMS["bootstrapped written"]))
    rexgot.load_program("program.json")(**question().inputs())
    demo = PROGRAMS["bootstrapped written"]["steps"]["combine"]["demos"][0]
    assert any(f"{demo['exclusions']}\n{demo['analysis']}" in prompt for prompt in engine.prompts)


@pytest.mark.real_model
def test_a_fine_tuned_folder_gives_its_answers_on_flan_t5():
    write_adapter(Path("tuned"))
    pinned = json.loads(Path("pinned-answers.json").read_text())
    with dspy.context(lm=rexgot.load_lm("flan-t5-small", precision="float32", cache=False)):
        result = rexgot.load_program("tuned", rule=None, paths=1)(**rexgot.load_data("sample")[0].inputs())
    assert result.answer == pinned["tuned, no rule"]["answer"]
    assert result.probabilities == pytest.approx(pinned["tuned, no rule"]["probabilities"], abs=1e-3)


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
