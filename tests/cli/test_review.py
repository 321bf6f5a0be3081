"""Knowing what to check, and reading the corrections back."""

import csv
import json
import re
from pathlib import Path

import openpyxl
import pytest

import rexgot
from rexgot.cli.options import Reading
from rexgot.cli.reading import read_rounds
from tests.cli.test_predict import csv_rows
from tests.fakes import question, questions, write_questions

TAGS = ["an apt thing a", "an odd thing b", "an odd thing c"]


def correct(name, changes):
    """Edit each row as a person would. `changes` gives a row's new cells."""
    path = Path(name)
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        header = [cell.value for cell in book.active[1]]
        for cells in book.active.iter_rows(min_row=2):
            for column, value in changes(dict(zip(header, (cell.value for cell in cells), strict=True))).items():
                cells[header.index(column)].value = value
        book.save(path)
    elif path.suffix == ".jsonl":
        rows = map(json.loads, path.read_text().splitlines())
        path.write_text("".join(json.dumps(row | changes(row)) + "\n" for row in rows))
    else:
        rows = csv_rows(path)
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([rows[0], *((row | changes(row)).values() for row in rows)])


@pytest.mark.parametrize("name", ["review.csv", "review.xlsx", "review.jsonl"])
def test_the_least_certain_rows_come_back_as_labels(cli, local, name):
    local.skill, local.noise = 1, 1
    rows = questions(12, ["+-+-", "-", "---"])
    outcome = cli("predict", write_questions(Path("rows.jsonl"), rows), "--review-out", name, "--review-rows", 5)
    lines = sorted(map(json.loads, outcome.out.splitlines()), key=lambda line: line["confidence"])
    assert [line["review"] for line in lines] == [line["confidence"] < 0.8 for line in lines]
    expected = [rows[line["index"]].model_copy(update={"answer": line["answer"]}) for line in lines[:5]]
    assert cli("compile", name, "--out", "p.json").is_one_line_error("checked")
    correct(name, lambda row: {"checked": "x"})
    assert rexgot.load_data(name, labelled=True) == expected
    assert cli("predict", "rows.jsonl", "--review-out", name).is_one_line_error("exists")


@pytest.fixture
def tagging():
    Path("tags.csv").write_text("name,description\nlate,an apt thing a\nbroken,an odd thing b\nrefund,an odd thing c\n")
    return ["--question", "Why?", "--tags", "tags.csv", "--program", "prompt"]


def labels(name):
    return {each.dialogue[0]: [each.names[n] for n in each.gold] for each in rexgot.load_data(name, labelled=True)}


@pytest.mark.parametrize("name", ["review.csv", "review.xlsx", "review.jsonl"])
def test_only_checked_rows_become_labels_and_the_ticks_are_the_answer(cli, local, tagging, name):
    Path("log.csv").write_text("Ticket,text\n7,Kept\n8,@shop Changed\n9,- Cleared\n10,Unseen\n")
    assert cli("predict", "log.csv", *tagging, "--review-out", name).code == 0
    edits = {"7": {}, "8": {"late": None, "broken": "X", "refund": "x"}, "9": {"late": None}}
    correct(name, lambda row: {"checked": "x"} | edits[row["Ticket"]] if row["Ticket"] in edits else {})
    assert labels(name) == {"Kept": ["late"], "@shop Changed": ["broken", "refund"], "- Cleared": []}


@pytest.mark.parametrize("column", ["conversation", "utterance", "Text"])
def test_no_column_of_the_users_is_read_back_as_one_of_the_sheets(cli, local, tagging, column):
    theirs = ["turn", "Correct answer", "Answer 2", "Choices", "Checked?", "Late", "tags", "speaker", "confidence"]
    Path("log.csv").write_text(",".join([column, *theirs]) + "\nHello" + ",mine" * len(theirs))
    flags = ["--column", f"dialogue={column}", "--column", "target=", "--column", "options=", "--rows", "questions"]
    assert cli("predict", "log.csv", *tagging, *flags, "--review-out", "review.csv").code == 0
    assert list(csv_rows("review.csv")[0].values()).count("mine") == len(theirs)
    correct("review.csv", lambda row: {"checked": "x"})
    assert labels("review.csv") == {"Hello": ["late"]} and not rexgot.load_data("review.csv")[0].target


@pytest.mark.parametrize("tag", ["question", "Correct answer", "turn", "label", "chat"])
def test_a_tag_may_have_any_name(cli, local, tagging, tag):
    Path("tags.csv").write_text(f"name,description\nlate,an odd thing a\n{tag},an apt thing b\n")
    Path("log.csv").write_text("text\nHello\n")
    assert cli("predict", "log.csv", *tagging, "--review-out", "review.xlsx").code == 0
    correct("review.xlsx", lambda row: {"checked": "x"})
    assert labels("review.xlsx") == {"Hello": [tag]}


def test_rounds_compile_together_and_other_data_needs_overwrite(cli, local):
    first, second = write_questions(Path("1.jsonl"), questions(6)), Path("2.jsonl")
    write_questions(second, [each.model_copy(update={"answer": [0]}) for each in questions(4, start=4)])
    assert [each.answer for each in read_rounds([str(first), str(second)], Reading())] == [
        *(each.answer for each in questions(4)),
        *[[0]] * 4,
    ]
    flags = ["--out", "p.json", "--trials", 1, "--program", "prompt"]
    assert cli("compile", first, *flags).code == cli("compile", first, *flags).code == 0
    before = Path("p.json").read_bytes()
    assert cli("compile", first, second, *flags).is_one_line_error("--overwrite")
    assert Path("p.json").read_bytes() == before and cli("compile", first, second, *flags, "--overwrite").code == 0
    assert len(rexgot.load_program("p.json").origin.dialogues) == 8


@pytest.mark.parametrize(
    ("flag", "value", "named"),
    [
        ("--lm", "other", "model"),
        ("--program", "team", "program"),
        ("--optimizer", "labeled", "optimizer"),
        ("--metric", "f1", "metric"),
    ],
)
def test_a_program_compiled_otherwise_on_the_same_data_is_kept(cli, local, flag, value, named):
    rows = write_questions(Path("rows.jsonl"), questions(6))
    command = ["compile", rows, "--out", "p.json", "--program", "prompt"]
    assert cli(*command, "--trials", 1).code == 0
    before = Path("p.json").read_bytes()
    if flag == "--lm":
        local.name = value
    assert cli(*command, flag, value).is_one_line_error(f"another {named}", "--overwrite")
    assert Path("p.json").read_bytes() == before


@pytest.mark.parametrize("name", ["a%20b", "why?"])
def test_the_study_is_private_and_lies_beside_the_program_whatever_its_name(cli, local, name):
    rows = write_questions(Path("rows.jsonl"), questions(6))
    assert cli("compile", rows, "--out", f"{name}.json", "--trials", 1, "--program", "prompt").code == 0
    assert [(path.name, path.stat().st_mode & 0o777) for path in Path().glob("*.db")] == [(f"{name}.study.db", 0o600)]
    assert Path(f"{name}.study.db").stat().st_size


def test_confidence_is_the_probability_of_the_whole_set(engine):
    engine.skill = 1
    result = rexgot.load_program("team")(**question("+-").inputs())
    assert result.confidence == pytest.approx(result.probabilities[0] * (1 - result.probabilities[1]))


def test_a_summary_scores_each_tag_and_what_review_would_gain(cli, local):
    lean = local.lean
    local.lean = lambda prompt, kind, place: lean(prompt, kind, place) * (0.1 if "number 3" in prompt else 1)
    rows = [question(number=number, options=TAGS, answer=[1] if number == 3 else [0]) for number in range(10)]
    command = ["eval", write_questions(Path("rows.jsonl"), rows), "--program", "team"]
    found = json.loads(cli(*command, "--json").out)["diagnostics"]
    assert [[*found["by_tag"][tag].values()][:3] for tag in TAGS] == [[90, 100, 9], [None, 0, 1], [None, None, 0]]
    assert [each["em"] for each in found["review"][:2]] == [90, 100]
    assert re.search(r"an apt thing a +94.7 +90.0 +100.0 +9", cli(*command).out)


def test_probability_columns_can_carry_the_tags_names(cli, local):
    rows = [question(options=options, answer=None) for options in (TAGS, TAGS[::-1])]
    assert cli("predict", write_questions(Path("rows.jsonl"), rows), "--out", "out.csv", "--name-columns").code == 0
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["probability_an apt thing a"]) > 0.9 for row in csv.DictReader(file)] == [True, True]
    write_questions(Path("rows.jsonl"), questions(2))
    assert cli("predict", "rows.jsonl", "--out", "other.csv", "--name-columns").is_one_line_error("same")


def test_compile_says_how_many_rows_say_yes_and_no_to_each_tag(cli, local):
    rows = [question(number=number, options=TAGS, answer=[0, 1] if number == 3 else [0]) for number in range(6)]
    flags = ["--out", "p.json", "--trials", 1, "--program", "prompt"]
    shown = cli("compile", write_questions(Path("rows.jsonl"), rows), *flags).err
    assert re.search(r"an apt thing a +6 +0 +0\s+an odd thing b +1 +5 +0\s+an odd thing c +0 +6 +0", shown)


def test_a_tag_that_no_row_was_judged_for_stays_in_the_compiled_program(cli, local, tagging):
    Path("log.csv").write_text("text\n" + "".join(f"Message {number}\n" for number in range(8)))
    cli("predict", "log.csv", *tagging, "--review-out", "review.csv")
    correct("review.csv", lambda row: {"checked": "x"})
    with Path("tags.csv").open("a") as sheet:
        sheet.write("praise,an odd thing d\n")
    outcome = cli("compile", "review.csv", *tagging, "--trials", 1, "--out", "p.json")
    assert re.search(r"praise\D+0\D+0\D+8", outcome.err)
    assert [option.name for option in rexgot.load_program("p.json").task.options][-1] == "praise"
