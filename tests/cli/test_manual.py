"""The manual's commands, on a real model. `.ci/check-package` runs the README's."""

import json
import re
import shlex
import shutil
from pathlib import Path

import openpyxl
import pytest

import rexgot
from rexgot.cli import startup
from tests.cli.test_review import correct
from tests.conftest import ROOT
from tests.test_server import start  # noqa: F401

SHORTER = {"compile": ["--trials", 1], "finetune": ["--epochs", 1], "compare": ["--limit", 4]}
RIGHT = {
    "late_delivery": {1, 6, 9, 12, 15, 18, 23, 30},
    "broken_product": {2, 5, 8, 11, 15, 17, 20, 26},
    "refund": {3, 5, 9, 13, 16, 20, 22},
    "double_charge": {13, 22, 25, 29},
    "opening_hours": {21, 24, 27},
}


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    return [shlex.split(line) for each in blocks for line in each.replace("\\\n", "").splitlines()]


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("comparing", ["runs/one/report.html", "runs/quick/results.md"]),
        ("compiling", ["runs/compiled.json"]),
        ("dspy", ["runs/guided.json"]),
        ("fine-tuning", ["runs/tuned/program.json", "runs/student/teacher.jsonl"]),
    ],
)
def test_the_commands_of_a_page_run(cli, tiny, monkeypatch, page, made):
    lm = rexgot.load_lm(tiny())
    monkeypatch.setattr(startup, "load_lm", lambda *_, **__: lm)
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, folder)
    for _, *arguments in commands_of(page):
        outcome = cli(*arguments, *SHORTER.get(arguments[0], ()))
        assert outcome.code == 0, outcome.err
    assert all(Path(file).stat().st_size for file in made)


def right_ticks(row):
    ticks = {tag: "x" if int(row["Ticket"]) in tickets else None for tag, tickets in RIGHT.items() if tag in row}
    return ticks | {"checked": "x"}


def test_a_log_is_tagged_reviewed_given_a_new_tag_and_served(cli, flan, monkeypatch, start):  # noqa: F811
    monkeypatch.setattr(startup, "load_lm", lambda *_, **__: flan)
    shutil.copytree(ROOT / "examples", "examples")
    *commands, serve, curl = commands_of("tagging")
    for _, *arguments in commands:
        outcome = cli(*arguments, *SHORTER.get(arguments[0], ()))
        assert outcome.code == 0, outcome.err
        if "--review-out" in arguments:
            correct(arguments[arguments.index("--review-out") + 1], right_ticks)

    tagger = rexgot.load_program("runs/tagger.json")
    assert [tag.name for tag in tagger.task.options] == list(RIGHT) and len(tagger.origin.dialogues) == 30
    header, *rows = openpyxl.load_workbook("runs/tagged.xlsx").active.values
    assert header[:4] == ("Ticket", "Channel", "Body", "tags") and "probability_opening_hours" in header
    tagged = [(tag in (row[3] or ""), int(row[0]) in tickets) for row in rows for tag, tickets in RIGHT.items()]
    assert len(rows) == 30 and 2 * tagged.count((True, True)) > 0.5 * sum(map(sum, tagged))
    assert "By Channel." in Path("runs/scores/report.html").read_text()

    status, answer = start(*serve[2 : serve.index("--port")])(json.loads(curl[-1]))
    assert status == 200 and "late_delivery" in answer["tags"]
