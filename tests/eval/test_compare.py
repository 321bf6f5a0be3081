import csv
import json
from pathlib import Path

import pytest

import rexgot
from rexgot.cli import startup
from rexgot.eval.compare.experiment import Cell, Experiment, reference_of
from rexgot.inference.forecast import forecast_of
from rexgot.lm.config import resolve
from rexgot.lm.outline import outline_of
from rexgot.optimize.few_shot import few_shot
from tests.conftest import ROOT
from tests.fakes import FakeEngine, fake_lm, questions, write_questions


@pytest.fixture
def loaded(monkeypatch):
    """The fake models that were loaded, in order."""
    engines = []

    def load(name, **_):
        engines.append(FakeEngine(skill=1, noise=1.5, name=name))
        return fake_lm(engines[-1])

    monkeypatch.setattr(startup, "load_lm", load)
    write_questions(Path("test.jsonl"), questions(12))
    write_questions(Path("train.jsonl"), questions(12, start=100))
    return engines


def experiment(text):
    Path("grid.toml").write_text(f'data = "test.jsonl"\ntrain = "train.jsonl"\n{text}')
    return "grid.toml"


@pytest.mark.parametrize(("lms", "used"), [("", "a/mine"), ('lms = ["a/one"]', "a/one")])
def test_a_grid_that_names_no_model_runs_on_the_default_of_the_config(cli, loaded, lms, used):
    Path("rexgot.toml").write_text('default_lm = "a/mine"')
    printed = cli("compare", experiment(f'programs = ["prompt"]\n{lms}'), "--out", "out", "--json").out
    assert [row["lm"] for row in json.loads(printed)["rows"]] == [used]


def test_a_grid_loads_each_model_once_and_resumes(cli, loaded):
    rexgot.save_program(rexgot.ReXGoT(paths=1), "tuned.json")
    grid = experiment(
        'programs = ["prompt", {program = "tuned.json", sample = 6}]\nlms = ["a/one", "a/two"]\n'
        'shots = [0, 1]\nseeds = [0, 1, 2]\npublished = ["zero-shot"]'
    )
    rows = json.loads(cli("compare", grid, "--out", "out", "--json").out)["rows"]
    assert [engine.name for engine in loaded] == ["a/one", "a/two"]
    shape = [(row["program"], row["shots"], row["questions"], len(row["runs"]), row["deterministic"]) for row in rows]
    assert shape == 2 * [
        ("prompt", 0, 12, 1, True),
        ("prompt", 1, 12, 3, False),
        ("tuned.json", 0, 6, 1, True),
        ("tuned.json", 1, 6, 3, False),
    ]
    by_seed = [json.loads(Path("out", run, "summary.json").read_text())["f1"] for run in rows[1]["runs"]]
    assert rows[1]["scores"]["f1"]["value"] == pytest.approx(sum(by_seed) / 3) and rows[1]["spread"]["f1"] > 0
    assert rows[1]["difference"]["f1"]["value"] == pytest.approx(by_seed[0] - rows[0]["scores"]["f1"]["value"])
    markdown = Path("out/results.md").read_text()
    assert "1, deterministic" in markdown and "Published" in markdown
    assert cli("compare", grid, "--out", "out").code == 0
    assert [engine.requests for engine in loaded[2:]] == [[], []]
    assert Path("out/results.md").read_text() == markdown


def test_a_program_with_its_own_demonstrations_is_not_called_zero_shot(cli, loaded):
    rexgot.save_program(few_shot(rexgot.ReXGoT(paths=1), questions(12, start=100), 2), "tuned.json")
    grid = experiment('programs = ["tuned.json", "prompt"]\nlms = ["a/one"]\nshots = [0, 1]')
    assert cli("compare", grid, "--out", "out").code == 0
    caption, _, _, _, *rows = Path("out/results.md").read_text().splitlines()
    assert "from tuned.json, 2-shot as compiled." in caption
    assert [row.split(" | ")[2] for row in rows[:4]] == ["2, as compiled", "1 (rule)", "0", "1 (prompt)"]


def test_a_dry_run_loads_nothing_and_foresees_the_calls(cli, loaded, monkeypatch):
    monkeypatch.setattr("rexgot.lm.outline.build_lm", lambda *_, **__: fake_lm(FakeEngine(write=None)))
    grid = experiment(
        'programs = [{program = "rexgot", paths = 3}, {program = "rexgot", reasoning = "written", paths = 2}, '
        '"cot", "team"]\nlms = ["a/one"]'
    )
    foreseen = json.loads(cli("compare", grid, "--dry-run", "--json").out)
    assert loaded == []
    cli("compare", grid, "--out", "out")
    # A verdict that a later step turns gets a second reason, which no forecast can know of.
    assert (foreseen["calls"], foreseen["cost"]) == (pytest.approx(len(loaded[0].requests), rel=0.15), 0)
    assert json.loads(cli("compare", grid, "--dry-run", "--json", "--lm", "gpt-3.5-turbo").out)["cost"] > 0


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('programs = ["prompt", "magic"]', "unknown program"),
        ('programs = ["prompt"]\nlms = ["a/one", "flan"]', "unknown model"),
        ('programs = ["prompt", "prompt"]', "listed twice"),
        ('programs = ["prompt"]\nseed = 1', "seed: unknown key"),
    ],
)
def test_a_bad_grid_is_refused_before_any_model_loads(cli, loaded, text, complaint):
    assert cli("compare", experiment(text), "--out", "out").is_one_line_error(complaint)
    assert loaded == []


def test_a_label_stays_text_in_every_table(cli, loaded):
    label = r"=1+1 <script> [red]x[/red] a|b \input{x} 5% & $y$"
    outcome = cli("compare", experiment(f"programs = [{{program = 'prompt', label = '{label}'}}]"), "--out", "out")
    assert label in outcome.out
    assert next(csv.DictReader(Path("out/results.csv").read_text().splitlines()))["program"] == "'" + label
    assert r"\<script\> [red]x[/red] a\|b \\input{x}" in Path("out/results.md").read_text()
    assert r"\textbackslash{}input\{x\} 5\% \& \$y\$ &" in Path("out/results.tex").read_text()


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.name)
def test_the_shipped_experiments_name_real_programs_and_models(path):
    shipped = Experiment.read(path)
    assert all(
        rexgot.load_program(entry.program) for entry in shipped.programs if not entry.program.startswith("runs/")
    )
    assert [resolve(name)[0] for name in shipped.lms] == shipped.lms


def test_the_quick_experiment_runs(cli, server):
    server.write = lambda prompt: "Answer: yes" if "<right>" in prompt else "Answer: A"
    outcome = cli("compare", ROOT / "configs/quick.toml", "--lm", "api", "--limit", 2, "--out", "out", "--json")
    assert [row["shots"] for row in json.loads(outcome.out)["rows"]] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("flag", "references"),
    [
        ("shots=0", [None, "prompt, a/one, 0-shot", None, "prompt, a/two, 0-shot"]),
        ("lm=a/two", ["prompt, a/two, 0-shot", "prompt, a/two, 1-shot", None, None]),
    ],
)
def test_the_reference_can_be_named_and_the_disagreements_are_listed(cli, loaded, flag, references):
    grid = experiment('programs = ["prompt"]\nlms = ["a/one", "a/two"]\nshots = [0, 1]')
    rows = json.loads(cli("compare", grid, "--out", "out", "--reference", flag, "--json").out)["rows"]
    assert [row["reference"] for row in rows] == references
    listed = list(csv.DictReader(Path("out/disagreements.csv").read_text("utf-8-sig").splitlines()))
    for row in (row for row in rows if row["reference"]):
        right = [each["right"] for each in listed if each["reference"] == row["reference"]]
        assert row["difference"]["em"]["value"] == pytest.approx(
            100 * (right.count("run") - right.count("reference")) / 12
        )
    assert bool(listed) == (flag == "shots=0")
    assert cli("compare", grid, "--out", "out", "--reference", "shots=5").is_one_line_error("use one of 0, 1")


def test_a_first_program_that_runs_on_one_model_is_the_reference_on_all():
    grid = Experiment(programs=["tuned", "prompt"], data="rows")
    tuned, same, other = (
        Cell(label, lm, None, 0, "rows", [], {}, True)
        for label, lm in (("tuned", "a"), ("prompt", "a"), ("prompt", "b"))
    )
    assert [reference_of(cell, [tuned, same, other], grid) for cell in (tuned, same, other)] == [None, tuned, tuned]


def test_the_latex_has_the_papers_layout_and_figures_can_be_saved(cli, loaded):
    grid = experiment(
        'programs = ["prompt"]\nlms = ["a/one"]\nshots = [0, 1]\nseeds = [0, 1]\npublished = ["zero-shot"]'
    )
    cli("compare", grid, "--out", "out")
    latex = Path("out/results.tex").read_text()
    assert r"\multicolumn{2}{c}{test.jsonl}" in latex and r"GPT-3.5 ReX-GoT & 86.04 & 77.17 & 91.12 & 75.73 \\" in latex
    assert [line.count(r"\pm") for line in latex.splitlines() if line.startswith("prompt, ")] == [0, 2]
    assert cli("report", "out", "--figures", "pdf").code == 0
    assert [path.read_bytes()[:4] for path in Path("out/figures").glob("*.pdf")] == [b"%PDF"] * 5


@pytest.mark.parametrize("reasoning", ["scored", "written"])
def test_a_dry_run_is_within_a_quarter_of_the_real_models_tokens(cli, flan, monkeypatch, reasoning):
    monkeypatch.setattr(startup, "load_lm", lambda *_, **__: flan)
    entry = f'{{program = "rexgot", reasoning = "{reasoning}"}}'
    Path("grid.toml").write_text(f'programs = [{entry}]\ndata = "sample"\nlms = "flan-t5-small"\nlimit = 3')
    foreseen = json.loads(cli("compare", "grid.toml", "--dry-run", "--json").out)["tokens"]
    (row,) = json.loads(cli("compare", "grid.toml", "--out", "out", "--json").out)["rows"]
    assert foreseen == pytest.approx(3 * row["tokens"], rel=0.25)


@pytest.mark.real_model
def test_a_dry_run_takes_the_prompts_of_the_models_own_family():
    name, spec = resolve("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert outline_of(name, spec).engine.family == "chat"
    assert forecast_of(rexgot.load_program("team"), name, spec, questions(4)).calls == 4


def test_a_dry_run_does_not_count_shots_that_no_prompt_shows():
    name, spec = resolve("flan-t5-base")
    programs = [rexgot.few_shot(rexgot.ReXGoT(), questions(9, start=50), shots) for shots in (0, 8)]
    zero, few = (forecast_of(program, name, spec, questions(4)) for program in programs)
    assert few == zero and zero.calls >= 4
