"""Scores by question, by tag and by column, and the files of a report."""

import json
import re
import shutil
from pathlib import Path

import pytest

from rexgot import Option
from rexgot.eval.diagnostics import diagnose
from rexgot.inference.records import Record
from tests.fakes import question, questions, write_questions


@pytest.fixture
def rows(cli, local):
    """Without ids, and answered perfectly in `run`, its copy `again` and `lines.jsonl`."""
    made = [each.model_copy(update={"id": None}) for each in questions(4, ["+--", "-+-", "--+", "++-"])]
    path = write_questions(Path("rows.jsonl"), made)
    cli("eval", path, "--out", "run", "--program", "prompt")
    shutil.copytree("run", "again")
    cli("predict", path, "--out", "lines.jsonl", "--program", "prompt")
    return made


def scored(cli, rows, *arguments):
    return cli("score", write_questions(Path("scored.jsonl"), rows), *arguments, "--json")


@pytest.mark.parametrize("predictions", ["run", "run/predictions.jsonl", "lines.jsonl"])
def test_predictions_are_paired_by_question_or_refused(cli, rows, predictions):
    for same in (rows[::-1], rows[2:]):
        card = json.loads(scored(cli, same, predictions, "--against", "again").out)
        assert (card["em"], card["difference"]["em"]["value"]) == (100, 0)
    others = [each.model_copy(update={"dialogue": ["Something else."]}) for each in rows]
    assert scored(cli, others, predictions).is_one_line_error("does not answer 4")


def test_a_runs_options_are_matched_by_name(cli, rows):
    turned = [
        row.model_copy(update={"options": row.options[::-1], "answer": [2 - n for n in row.gold]}) for row in rows
    ]
    assert json.loads(scored(cli, turned, "run").out)["em"] == 100
    assert scored(cli, turned, "lines.jsonl").is_one_line_error("same options")


def test_anyones_lines_are_paired_by_their_ids(cli):
    Path("theirs.jsonl").write_text('{"id": "dialogue-1", "answer": [1, 2]}\n{"id": "dialogue-0", "answer": [0, 2]}\n')
    assert json.loads(scored(cli, questions(2), "theirs.jsonl").out)["em"] == 100
    assert scored(cli, questions(2, start=4), "theirs.jsonl").is_one_line_error("does not answer")


def test_a_run_of_other_questions_is_nothing_to_compare_with(cli, rows):
    cli("eval", write_questions(Path("others.jsonl"), questions(4, start=8)), "--out", "other", "--program", "prompt")
    assert scored(cli, rows, "run", "--against", "other").is_one_line_error("other: does not answer")
    assert cli("report", "run", "--against", "other").is_one_line_error("none of the questions")


def test_a_run_is_not_compared_with_itself_under_any_name(cli, rows):
    Path("link").symlink_to("run")
    for same in ("run", "./run/", "link", Path("run").resolve()):
        assert cli("report", "run", "--against", same).is_one_line_error("same run")
    assert scored(cli, rows, "run", "--against", "run/predictions.jsonl").is_one_line_error("same run")
    assert not Path("run/report.html").exists()


@pytest.mark.parametrize("name", ["report.html", "disagreements.csv"])
def test_a_report_replaces_its_own_files_and_nobody_elses(cli, rows, name):
    command, path = ["report", "run", "--against", "again"], Path("run", name)
    assert cli(*command).code == cli(*command).code == 0
    path.write_bytes(edited := path.read_bytes() + b"my notes")
    assert cli(*command).is_one_line_error(name, "--overwrite") and path.read_bytes() == edited
    assert cli(*command, "--overwrite").code == 0 and path.read_bytes() != edited


@pytest.mark.parametrize("name", ["results.md", "results.csv", "comparison.json"])
def test_a_comparison_spares_a_users_file(cli, local, name):
    write_questions(Path("rows.jsonl"), questions(2))
    Path("grid.toml").write_text("programs = ['prompt']\ndata = 'rows.jsonl'")
    Path(name).write_text("mine")
    assert cli("compare", "grid.toml", "--out", ".").is_one_line_error(name, "--overwrite") and not local.requests
    assert Path(name).read_text() == "mine" and cli("compare", "grid.toml", "--out", ".", "--overwrite").code == 0


def test_a_comparison_shows_its_runs_warnings(cli, local):
    rows = write_questions(Path("rows.jsonl"), questions(8))
    assert cli("compile", rows, "--out", "p.json", "--trials", 1, "--program", "prompt").code == 0
    Path("grid.toml").write_text("programs = ['p.json']\ndata = 'rows.jsonl'")
    assert "learned from" in cli("compare", "grid.toml", "--out", "out").out and cli("report", "out").code == 0
    assert all("learned from" in Path("out", name).read_text() for name in ("results.md", "results.csv", "report.html"))


def test_a_tag_is_scored_by_name_on_the_rows_that_were_judged_for_it():
    old = [Option("late", "It is late."), Option("broken")]
    new = [Option("hours"), Option("broken"), Option("Late", "It came late.")]
    cases = [(old, [0], [0]), (old, [0], [1]), (new, [2], [2]), (new, [0], [0])]
    found = diagnose(
        [(question(options=each, answer=gold), Record(index=0, answer=said)) for each, gold, said in cases]
    )
    late = found.by_tag["Late"]
    assert (late.precision, late.recall, late.f1) == pytest.approx((100, 200 / 3, 80))
    assert (late.support, late.missed, late.wrongly_given, found.by_tag["broken"].wrongly_given) == (3, 1, 0, 1)
    assert (found.by_tag["hours"].judged, found.confusions) == (2, {"Late": {"broken": 1}})
    assert not diagnose([(row, Record(index=0, answer=[])) for row in questions(8) * 3]).by_tag


def test_scores_for_each_value_of_a_column(cli, local):
    lines = [
        question("+-", n, answer=[n // 3]).model_dump() | {"Channel": "chat" if n < 2 else "mail"} for n in range(4)
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert cli("eval", "rows.jsonl", "--by", "team").is_one_line_error("Channel") and not local.requests
    for command in (["eval", "rows.jsonl", "--out", "run", "--program", "prompt"], ["score", "rows.jsonl", "run"]):
        assert re.search(r"chat +2 +100.0 +100.0.*\n *mail +2 +50.0 +50.0", cli(*command, "--by", "channel").out)
    assert "By Channel." in Path(cli("report", "run").out.strip()).read_text()
