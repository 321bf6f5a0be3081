import csv
import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from rexgot.export import columns as exports
from rexgot.lm.config import resolve
from tests.fakes import oracle, questions, write_questions

TAGGING = [
    "--column",
    "dialogue=Body",
    "--question",
    "Why?",
    "--option",
    "an odd thing a",
    "--option",
    "an apt thing b",
]


@pytest.fixture
def log():
    Path("log.csv").write_text('Id;Body;Answer;Note\nT-1;"A: Hi\nB: Hello";n/a;=1+1\nT-2;A: Bye;;\x07-3\n')
    return "log.csv"


def test_one_question_tags_a_whole_log_and_columns_pass_through(cli, local, log):
    first, second = map(json.loads, cli("predict", log, *TAGGING).out.splitlines())
    assert (first["id"], first["answer"], first["Note"], first["Answer"], second["id"]) == (
        "T-1",
        [1],
        "=1+1",
        "n/a",
        "T-2",
    )


def test_sheets_hold_the_rows_and_the_prediction_and_no_formula(cli, local, log):
    assert cli("predict", log, *TAGGING, "--out", "out.csv", "--explain").code == 0
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        first, _ = csv.DictReader(file)
    assert (first["Body"], first["Note"], first["predicted"]) == ("A: Hi\nB: Hello", "'=1+1", "B")
    assert first["predicted_text"] == "an apt thing b" and "B: Turn 1 speaks for it" in first["reasons"]
    assert cli("predict", "out.csv", *TAGGING, "--out", "out.xlsx").code == 0
    assert cli("predict", log, *TAGGING, "--out", "direct.xlsx").code == 0
    assert {"predicted", "input_predicted"} <= set(next(openpyxl.load_workbook("out.xlsx").active.values))
    sheet = openpyxl.load_workbook("direct.xlsx").active
    assert (sheet["D2"].value, sheet["D2"].data_type, sheet["E3"].value) == ("=1+1", "s", "B")
    assert sheet["G2"].value < 0.5 < sheet["H2"].value
    assert cli("predict", log, *TAGGING, "--out", log).is_one_line_error("is the input")
    assert cli("predict", log, *TAGGING, "--out", "out.pdf").is_one_line_error(".xlsx")


def test_a_failed_row_has_an_error_and_no_prediction(cli, server, log):
    server.write = lambda prompt: "Hmm" if "Bye" in prompt else oracle(prompt)
    assert cli("predict", log, *TAGGING, "--out", "out.tsv", "--lm", "api").code == 1
    with Path("out.tsv").open(encoding="utf-8-sig") as file:
        _, failed = csv.DictReader(file, delimiter="\t")
    assert failed["predicted"] == "" and "unparsed" in failed["error"] and failed["review"] == "True"


def test_text_that_the_console_cannot_show_is_no_crash(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "rexgot", "check", "sample", "--question", "Zoë?"]
    assert b"Zo??" in subprocess.run(command, capture_output=True, check=True).stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_saved_on_windows_opens(encoding):
    Path("rexgot.toml").write_bytes('[lm."café"]\r\nmodel = "owner/name"\r\n'.encode(encoding))
    assert resolve("café")[1].model == "owner/name"


def test_check_describes_a_file_and_lists_every_bad_row(cli, local):
    rows = write_questions(Path("rows.jsonl"), questions(8))
    facts = json.loads(cli("check", rows, "--json").out)
    assert (facts["questions"], facts["questions_by_right_options"]) == (8, {"1": 2, "2": 4, "3": 2})
    rows.write_text(rows.read_text() + "{\n[]\n")
    outcome = cli("check", rows)
    assert outcome.code == 2 and "line 9" in outcome.err and "line 10" in outcome.err and "an apt thing" in outcome.out
    assert "B: Good morning." in outcome.out and "(D) an odd thing" in outcome.out and "unused columns" in outcome.out
    outcome = cli("eval", rows, "--skip-invalid", "--json")
    assert json.loads(outcome.out)["skipped_rows"] == 2 and "skipped 2 invalid rows" in outcome.err


def test_predict_reads_only_a_few_rows_ahead_of_what_it_has_written(cli, local, monkeypatch):
    lags = []
    monkeypatch.setattr(exports, "json_line", lambda row: lags.append(len(local.requests) - row["index"]) or "")
    assert cli("predict", write_questions(Path("rows.jsonl"), questions(200)), "--program", "prompt").code == 0
    assert len(lags) == 200 and max(lags) <= 65


def test_eval_replaces_another_run_only_with_overwrite(cli, local):
    write_questions(Path("one.jsonl"), questions(2))
    write_questions(Path("other.jsonl"), questions(3))
    assert cli("eval", "one.jsonl", "--out", "run").code == 0
    assert cli("eval", "other.jsonl", "--out", "run").is_one_line_error("--overwrite")
    assert cli("eval", "other.jsonl", "--out", "run", "--overwrite", "--max-calls", 0).code == 1
    assert json.loads(Path("run/summary.json").read_text())["questions"] == 2
    assert cli("eval", "other.jsonl", "--out", "run", "--overwrite").code == 0
    assert json.loads(Path("run/summary.json").read_text())["questions"] == 3
