"""The manual's commands, on a real model. `.ci/check-package` runs the README's."""

import csv
import json
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import openpyxl
import pytest

import rexgot
from rexgot.cli import startup
from rexgot.eval.run_folder import Run
from rexgot.optimize.finetuning import brief
from tests.cli.test_review import correct
from tests.conftest import ROOT
from tests.test_server import start  # noqa: F401

SHORTER = {"compile": ["--trials", 1], "finetune": ["--epochs", 1], "compare": ["--limit", 4]}
# What these tables list depends on what the model did, and so does whether these labels are printed.
ROWS_VARY = {("From", "To"), ("F#", "EM", "F# of yes")}
VARYING = re.compile(r"Turn #|I+\. (Analysis|Combination)|The held-out gain")
# This table is printed only if compiling changed something.
OPTIONAL = {("From", "To")}
RIGHT = {
    "late_delivery": {1, 6, 9, 12, 15, 18, 23, 30},
    "broken_product": {2, 5, 8, 11, 15, 17, 20, 26},
    "refund": {3, 5, 9, 13, 16, 20, 22},
    "double_charge": {13, 22, 25, 29},
    "opening_hours": {21, 24, 27},
}


def examples_of(page):
    """Each block of commands, with the output that the page shows before its next block of code."""
    blocks = re.findall(r"```(\w*)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    for (language, block), (next_language, following) in pairwise([*blocks, ("", "")]):
        if language == "sh":
            commands = [shlex.split(line) for line in block.replace("\\\n", "").splitlines()]
            yield commands, following if next_language == "text" else ""


def cells_of(line):
    """Each figure is a #, since it depends on the model."""
    return re.split(r"\s{2,}|: ", re.sub(r"[-+]?\d[\d.,]*", "#", line).strip(" │├└─"))


def shape_of(output):
    """The headings of its tables, and the label of each row or branch."""
    shape = set()
    for table in output.split("\n\n"):
        lines = table.splitlines()
        headings = [tuple(cells_of(line)) for line, below in pairwise(lines) if below.startswith("──")]
        shape |= {heading for heading in headings if len(heading) > 1}
        if not set(headings) & ROWS_VARY:
            shape |= {cells[0] for cells in map(cells_of, lines) if len(cells) > 1 and not VARYING.match(cells[0])}
    return shape


def assert_has_the_shape_shown(printed, shown):
    assert shape_of(shown) - OPTIONAL <= shape_of(printed), printed


@pytest.fixture(autouse=True)
def one_pass(monkeypatch):
    """Shots and `compile` train for one pass, since no flag shortens that."""
    monkeypatch.setattr(brief, "passes_over", lambda questions: 1)


@pytest.fixture
def follow(cli, tiny, monkeypatch):
    """Runs a page's commands on a tiny model, and returns what each kind of command last printed."""
    lm = rexgot.load_lm(tiny())
    monkeypatch.setattr(startup, "load_lm", lambda *_, **__: lm)
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, folder)

    def run(page):
        printed = {}
        for commands, shown in examples_of(page):
            whole = ""
            for _, command, *arguments in commands:
                outcome = cli(command, *arguments, *SHORTER.get(command, ()))
                assert outcome.code == 0, outcome.err
                printed[command] = outcome.out
                whole += f"{outcome.out}\n{outcome.err}\n"
            assert_has_the_shape_shown(whole, shown)
        return printed

    return run


def read_json(path):
    return json.loads(Path(path).read_text())


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def dialogues_of(data):
    return {question.dialogue_key for question in rexgot.load_data(data)}


def exact_match_of(run):
    """In percent, counted from the saved answers."""
    right = [record.answer == question.gold for question, record in zip(run.questions, run.records, strict=True)]
    return 100 * sum(right) / len(right)


def assert_all_answered(printed, data):
    assert re.search(rf"Questions +{len(rexgot.load_data(data))}, 0 failed", printed)


def test_the_graph_page_shows_what_ask_prints(cli, flan, monkeypatch):
    monkeypatch.setattr(startup, "load_lm", lambda *_, **__: flan)
    (((_, *arguments),), shown), *_ = examples_of("graph")
    assert {"I. Exclusion", "Answer", "confidence"} <= shape_of(shown)
    assert_has_the_shape_shown(cli(*arguments).out, shown)


def test_the_comparing_page_scores_and_reports_its_runs(follow):
    printed = follow("comparing")

    zero = Run.read(Path("runs/zero"))
    one = Run.read(Path("runs/one"))
    assert (zero.summary.shots, one.summary.shots) == (0, 1)
    assert zero.questions == one.questions == rexgot.load_data("sample")
    assert one.summary.em == pytest.approx(exact_match_of(one))
    difference = re.search(r"EM difference +(\S+)", printed["score"])[1]
    assert float(difference) == pytest.approx(exact_match_of(one) - exact_match_of(zero), abs=0.06)
    assert_runs_are_reported(zero, one)
    assert_grid_is_reported()


def assert_runs_are_reported(zero, one):
    page = Path("runs/one/report.html").read_text()
    for run in (zero, one):
        assert run.summary.title in page
        assert run.summary.intervals["f1"].text() in page
    differing = [ours.index + 1 for ours in one.records if ours.answer != zero.records[ours.index].answer]
    assert [int(row["number"]) for row in read_csv("runs/one/disagreements.csv")] == differing


def assert_grid_is_reported():
    rows = read_json("runs/quick/comparison.json")["rows"]
    cells = sorted((row["program"], row["shots"]) for row in rows)
    assert cells == [("prompt", 0), ("prompt", 1), ("rexgot", 0), ("rexgot", 1)]
    table = [line for line in Path("runs/quick/results.md").read_text().splitlines() if line.startswith("|")]
    for row, line, csv_row in zip(rows, table[2 : 2 + len(rows)], read_csv("runs/quick/results.csv"), strict=True):
        run = Run.read(Path("runs/quick", row["runs"][0]))
        assert line.startswith(f"| {row['program']} ")
        assert f"| {run.summary.intervals['f1'].text()} |" in line
        assert float(csv_row["em"]) == pytest.approx(exact_match_of(run))
    assert {path.read_bytes()[:4] for path in Path("runs/quick/figures").glob("*.pdf")} == {b"%PDF"}


def test_the_compiling_page_saves_and_reports_a_searched_program(follow):
    printed = follow("compiling")

    origin = rexgot.load_program("runs/compiled.json").origin
    assert origin.method == "search"
    assert set(origin.dialogues) == dialogues_of("sample")
    assert_all_answered(printed["eval"], "sample:train")
    assert "compiled" in printed["eval"]
    baseline = origin.report["held_out"]["baseline"]["f1"]
    interval = f"{baseline['value']:.1f} [{baseline['low']:.1f}, {baseline['high']:.1f}]"
    assert interval in printed["compile"]
    assert interval in Path("runs/compiled.report.html").read_text()


def test_the_dspy_page_saves_the_state_of_the_added_step(follow):
    printed = follow("dspy")

    saved = read_json("runs/guided.json")
    assert saved["program"] == "Guided"
    assert saved["check.predict"]["signature"]["instructions"].endswith("follows the guideline.")
    assert set(saved["origin"]["dialogues"]) == dialogues_of("sample")
    assert_all_answered(printed["eval"], "sample:train")
    assert "compiled" in printed["eval"]


def test_the_fine_tuning_page_trains_on_labels_and_on_a_teachers_answers(follow):
    printed = follow("fine-tuning")

    training = read_json("runs/tuned/training.json")
    assert training["training_questions"] + training["held_out_questions"] == len(rexgot.load_data("sample"))
    assert training["history"]["update"] > 0
    assert rexgot.load_program("runs/tuned").settings.weights.checksum == training["checksum"]
    assert_all_answered(printed["eval"], "sample:train")
    assert "fine-tuned" in printed["eval"]

    tags = rexgot.load_program("runs/student").task.options
    assert [tag.name for tag in tags] == list(RIGHT)[:4]
    answers = [json.loads(line) for line in Path("runs/student/teacher.jsonl").read_text().splitlines()]
    assert sorted(answer["index"] for answer in answers) == list(range(len(read_csv("examples/tickets.csv"))))
    assert {len(answer["probabilities"]) for answer in answers} == {len(tags)}


def right_ticks(row):
    ticks = {tag: "x" if int(row["Ticket"]) in tickets else None for tag, tickets in RIGHT.items() if tag in row}
    return ticks | {"checked": "x"}


def test_a_log_is_tagged_reviewed_given_a_new_tag_and_served(cli, flan, monkeypatch, start):  # noqa: F811
    monkeypatch.setattr(startup, "load_lm", lambda *_, **__: flan)
    shutil.copytree(ROOT / "examples", "examples")
    *examples, ((*last_commands, serve, curl), _) = examples_of("tagging")
    for commands, shown in [*examples, (last_commands, "")]:
        for _, *arguments in commands:
            outcome = cli(*arguments, *SHORTER.get(arguments[0], ()))
            assert outcome.code == 0, outcome.err
            if "--review-out" in arguments:
                correct(arguments[arguments.index("--review-out") + 1], right_ticks)
        assert_has_the_shape_shown(f"{outcome.out}\n{outcome.err}", shown)

    tagger = rexgot.load_program("runs/tagger.json")
    assert [tag.name for tag in tagger.task.options] == list(RIGHT) and len(tagger.origin.dialogues) == 30
    header, *rows = openpyxl.load_workbook("runs/tagged.xlsx").active.values
    assert header[:4] == ("Ticket", "Channel", "Body", "tags") and "probability_opening_hours" in header
    tagged = [(tag in (row[3] or ""), int(row[0]) in tickets) for row in rows for tag, tickets in RIGHT.items()]
    assert len(rows) == 30 and 2 * tagged.count((True, True)) > 0.5 * sum(map(sum, tagged))
    assert "By Channel." in Path("runs/scores/report.html").read_text()

    status, answer = start(*serve[2 : serve.index("--port")])(json.loads(curl[-1]))
    assert status == 200 and "late_delivery" in answer["tags"]
