"""Knowing what to check, and reading the corrections back."""

import csv
import json
import re
from pathlib import Path

import pytest

import rexgot
from tests.fakes import question, questions, write_questions

TAGS = ["an apt thing a", "an odd thing b", "an odd thing c"]


@pytest.mark.parametrize("name", ["review.csv", "review.xlsx", "review.jsonl"])
def test_the_least_certain_rows_come_back_as_labels(cli, local, name):
    local.skill, local.noise = 1, 1
    rows = questions(12, ["+-+-", "-", "---"])
    outcome = cli("predict", write_questions(Path("rows.jsonl"), rows), "--review-out", name, "--review-rows", 5)
    lines = sorted(map(json.loads, outcome.out.splitlines()), key=lambda line: line["confidence"])
    assert [line["review"] for line in lines] == [line["confidence"] < 0.8 for line in lines]
    expected = [rows[line["index"]].model_copy(update={"answer": line["answer"]}) for line in lines[:5]]
    assert rexgot.load_data(name, labelled=True) == expected
    assert cli("predict", "rows.jsonl", "--review-out", name).is_one_line_error("exists")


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
    assert [[*found["by_tag"][tag].values()] for tag in TAGS] == [[90, 100, 9], [None, 0, 1], [None, None, 0]]
    assert [each["em"] for each in found["review"][:2]] == [90, 100]
    assert re.search(r"an apt thing a +90.0 +100.0 +9", cli(*command).out)


def test_probability_columns_can_carry_the_tags_names(cli, local):
    rows = [question(options=options, answer=None) for options in (TAGS, TAGS[::-1])]
    assert cli("predict", write_questions(Path("rows.jsonl"), rows), "--out", "out.csv", "--name-columns").code == 0
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["probability_an apt thing a"]) > 0.9 for row in csv.DictReader(file)] == [True, True]
    write_questions(Path("rows.jsonl"), questions(2))
    assert cli("predict", "rows.jsonl", "--out", "out.csv", "--name-columns").is_one_line_error("same")
