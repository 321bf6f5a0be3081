"""What `predict` writes, and what it leaves alone."""

import csv
import json
import re
import uuid
from datetime import datetime, timedelta
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rexgot.cli import startup
from rexgot.export import workbook
from tests.fakes import oracle, questions, write_questions

ASK = ["--question", "Why?", "--option", "an odd thing a", "--option", "an apt thing b", "--program", "prompt"]


@pytest.fixture
def log():
    Path("log.csv").write_text("Ticket,text\n1,Late parcel\n2,Cracked\n3,Lost\n")
    return "log.csv"


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setattr(startup, "load_lm", lambda *_, **__: pytest.fail("a model was loaded"))


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def csv_rows(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("flag", ["--out", "--review-out"])
@pytest.mark.parametrize("name", ["mine.xlsx", "mine.csv", "mine.jsonl"])
def test_an_existing_file_is_refused_before_any_model_loads(cli, no_model, log, flag, name):
    Path(name).write_text("mine")
    before = files()
    assert cli("predict", log, *ASK, flag, name).is_one_line_error(name, "--overwrite")
    assert cli("predict", log, *ASK, flag, log, "--overwrite").is_one_line_error("is the input")
    assert cli("predict", log, *ASK, "--out", "a.csv", "--review-out", "./a.csv").is_one_line_error("--review-out")
    assert files() == before


@pytest.mark.parametrize("flag", ["--out", "--review-out"])
def test_overwrite_replaces_a_file_and_keeps_its_mode(cli, local, log, flag):
    Path("mine.xlsx").touch(mode=0o600)
    assert cli("predict", log, *ASK, flag, "mine.xlsx", "--overwrite").code == 0
    assert openpyxl.load_workbook("mine.xlsx").active.max_row == 4
    assert Path("mine.xlsx").stat().st_mode & 0o777 == 0o600 and files().keys() == {log, "mine.xlsx"}


@pytest.mark.parametrize(("answered", "replaced"), [("nothing", False), ("Lost", False), ("Lost|Cracked", True)])
def test_a_run_in_which_most_questions_fail_replaces_nothing(cli, server, log, answered, replaced):
    server.write = lambda prompt: oracle(prompt) if re.search(answered, prompt) else "Hmm"
    for name in ("out.csv", "review.csv"):
        Path(name).write_text("good")
    outcome = cli("predict", log, *ASK, "--lm", "api", "--out", "out.csv", "--review-out", "review.csv", "--overwrite")
    assert outcome.code == 1
    assert [Path(name).read_text() != "good" for name in ("out.csv", "review.csv")] == [replaced] * 2
    assert replaced or ("out.partial.csv" in outcome.err and len(csv_rows("out.partial.csv")) == 3)


def test_a_stopped_run_keeps_the_earlier_file(cli, local, log):
    Path("out.csv").write_text("earlier")
    assert cli("predict", log, *ASK, "--out", "out.csv", "--overwrite", "--max-calls", 0, "--no-cache").code == 1
    assert Path("out.csv").read_text() == "earlier" and files().keys() == {log, "out.csv"}


@pytest.mark.parametrize("out", ["x.csv", "x.xlsx"])
def test_no_file_is_touched_that_the_run_did_not_make(cli, local, log, out):
    Path(log).rename("x.partial.csv")
    for name in ("x.partial.xlsx", "x.partial-2.csv", f".{out}.lock"):
        Path(name).write_text("another run's rows")
    before = files()
    assert cli("predict", "x.partial.csv", *ASK, "--out", out).code == 0
    assert files() == before | {out: Path(out).read_bytes()}


def test_a_blank_row_keeps_its_place_with_its_error(cli, local):
    Path("blank.csv").write_text("Ticket,text\n1,Late parcel\n2,\n3,Cracked\n")
    assert cli("predict", "blank.csv", *ASK, "--out", "out.csv", "--review-out", "review.csv").code == 1
    rows = csv_rows("out.csv")
    assert [(row["Ticket"], row["predicted"]) for row in rows] == [("1", "B"), ("2", ""), ("3", "B")]
    assert "line 3" in rows[1]["error"] and len(csv_rows("review.csv")) == 2
    lines = [json.loads(line) for line in cli("predict", "blank.csv", *ASK).out.splitlines()]
    assert [(line["index"], line["tags"]) for line in lines[:2]] == [(0, ["an apt thing b"]), (1, None)]


@pytest.fixture
def book():
    made = openpyxl.Workbook()
    made.active.append(["id", "text", "date", "share", "link", None, "Note", "Note", "dur", "sum"])
    for text in ("Late", "Cracked"):
        day, span = datetime(2026, 3, 4), timedelta(hours=30)
        made.active.append([len(text), text, day, 0.256, "open", "unnamed", " a", "b_x000D_", span, "=1+1"])
    for row in made.active.iter_rows(min_row=2):
        row[0].number_format, row[2].number_format, row[3].number_format = "000000", "dd/mm/yyyy", "0.0%"
        row[4].hyperlink, row[9].data_type = f"https://example.invalid/{row[1].value}", "s"
    made.active["D3"].number_format = "0.00"
    made.active["B3"].font = openpyxl.styles.Font(bold=True)
    made.active.column_dimensions["B"].width = 55
    made.active.column_dimensions["E"].hidden = True
    made.save("book.xlsx")
    return "book.xlsx"


def test_a_workbooks_cells_look_as_they_did(cli, local, book):
    def looks(name):
        sheet = openpyxl.load_workbook(name).active
        cells = [cell for row in sheet.iter_rows(max_col=10) for cell in row]
        return (
            sheet.column_dimensions["B"].width,
            sheet.column_dimensions["E"].hidden,
            [
                (
                    each.value,
                    each.data_type,
                    each.number_format,
                    each.hyperlink and each.hyperlink.target,
                    each.row > 1 and each.font.b,
                )
                for each in cells
            ],
        )

    assert cli("predict", book, *ASK, "--out", "out.xlsx").code == 0
    assert looks("out.xlsx") == looks(book)
    assert cli("predict", book, *ASK, "--out", "out.csv").code == 0
    assert (
        Path("out.csv")
        .read_text("utf-8-sig")
        .split("\n", 1)[1]
        .startswith('000004,Late,2026-03-04,25.6%,open,unnamed, a,"b\n",30:00:00,\'=1+1,')
    )


def test_what_excel_cannot_hold_becomes_text(cli, local):
    key = uuid.UUID(int=7)
    row = {"text": "Late", "big": 1234567890123456789, "small": 12, "odd": "a\ufffeb\x07_x0041_", "long": "😀" * 30_000}
    columns = {name: [value] for name, value in row.items()} | {"key": pa.array([key.bytes], pa.uuid())}
    pq.write_table(pa.table(columns), "rows.parquet")
    assert cli("predict", "rows.parquet", *ASK, "--out", "out.xlsx").code == 0
    written = dict(zip(*openpyxl.load_workbook("out.xlsx").active.values, strict=True))
    assert (written["big"], written["small"], written["key"]) == ("1234567890123456789", 12, str(key))
    assert written["odd"].startswith("a_xFFFE_b_x0007_")
    assert written["long"].endswith("😀 [cut]") and 32_700 < len(written["long"].encode("utf-16-le")) / 2 <= 32_767


def test_more_rows_than_a_workbook_holds_are_refused_first(cli, no_model, log, monkeypatch):
    monkeypatch.setattr(workbook, "_MOST_ROWS", 3)
    assert cli("predict", log, *ASK, "--out", "out.xlsx").is_one_line_error("2 rows", ".csv")


def test_a_warning_about_the_whole_run_reaches_the_summary_the_report_and_the_sheet(cli, local):
    rows = write_questions(Path("rows.jsonl"), questions(12))
    assert cli("compile", rows, "--out", "p.json", "--trials", 1, "--program", "prompt").code == 0
    assert "learned from" in cli("eval", rows, "--program", "p.json", "--out", "run").out
    assert "learned from" in Path(cli("report", "run").out.strip()).read_text()
    assert "learned from" in cli("predict", rows, "--program", "p.json", "--out", "out.csv", "--review-below", 0).out
    assert all("learned from" in row["warnings"] and row["review"] == "False" for row in csv_rows("out.csv"))


def test_the_rows_per_tag_are_shown_and_a_child_brings_its_parent(cli, local, log):
    Path("tags.csv").write_text("name,description,parent\nx,an odd thing a,\nlate,an apt thing b,x\ny,an odd thing c,")
    flags = ["--question", "Why?", "--tags", "tags.csv", "--program", "prompt", "--review-below", 0]
    outcome = cli("predict", log, *flags, "--out", "o.csv")
    assert [row["tags"] for row in csv_rows("o.csv")] == ["x, late"] * 3
    assert re.search(r"late +3 +100%\s+y +0 +0%\s+No tag +0 +0%\s+To review +0 .*All +3", outcome.out, re.DOTALL)


def test_a_dry_run_gives_calls_and_cost_and_asks_nothing(cli, server, log):
    outcome = cli("predict", log, *ASK, "--lm", "api", "--out", "out.csv", "--dry-run")
    assert re.search(r"prompt +api +3 +3 .*\$0", outcome.out) and not server.bodies and not Path("out.csv").exists()
