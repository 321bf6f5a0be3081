"""Which score leads, what is said of a difference, and when a time is shown."""

import csv
import re
from pathlib import Path

import dspy
import pytest

from rexgot.cli import startup
from rexgot.eval.headline import Difference
from rexgot.inference.records import Record
from tests.fakes import FakeEngine, fake_lm, question, questions, write_questions

TAGS = ["an apt thing late", "an odd thing refund", "an odd thing broken", "an odd thing hours"]


@pytest.fixture
def tagged():
    """The fake model finds one of each row's two tags: F1 of yes 66.7, where F1 is 73.3."""
    return write_questions(Path("tagged.jsonl"), [question(number=n, options=TAGS, answer=[0, 1]) for n in range(4)])


def test_the_f1_of_yes_leads_on_tags_and_f1_on_other_questions(cli, local, tagged):
    printed = cli("eval", tagged).out
    assert re.search(r"0 failed *\n *F1 of yes +66.7 \[.*\n *EM +0.0 \[.*\n *F1 +73.3 \[", printed)
    others = cli("eval", write_questions(Path("own.jsonl"), questions(4))).out
    assert re.search(r"0 failed *\n *F1 +100.0 \[.*\n *EM .*\n *F1 of yes ", others)
    assert "micro" not in (printed + others).lower()


def test_a_grid_on_tags_leads_with_the_f1_of_yes_in_every_file(cli, local, tagged):
    Path("grid.toml").write_text(f"programs = ['rexgot', 'prompt']\ndata = '{tagged}'")
    printed = cli("compare", "grid.toml", "--out", "out").out
    assert re.search(r"Failed +F1 of yes +EM +F1 of yes diff", printed)
    assert "| Failed | F1 of yes | EM |" in Path("out/results.md").read_text()
    assert "System & F1 of yes & EM" in Path("out/results.tex").read_text()
    row = next(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert float(row["micro_f1"]) == pytest.approx(200 / 3)
    finding = "“prompt, flan-t5-base, 0-shot” gives the same answers as “rexgot, flan-t5-base, 0-shot”."
    assert finding in printed and finding in Path("out/results.md").read_text("utf-8")


def test_a_time_is_shown_only_if_no_reply_came_from_the_cache(cli, monkeypatch, tagged):
    dspy.cache.reset_memory_cache()
    lm = fake_lm(FakeEngine(name="cached"), cache=True)
    monkeypatch.setattr(startup, "load_lm", lambda *_, **__: lm)
    assert re.search(r"Time +\d+\.\d s", cli("eval", tagged).out)
    again = cli("eval", tagged, "--out", "run").out
    assert "cached" in again.partition("Time")[2] and not re.search(r"\d s\b", again)
    assert 'data-name="Seconds">cached<' in Path(cli("report", "run").out.strip()).read_text("utf-8")
    Path("grid.toml").write_text(f"programs = 'rexgot'\ndata = '{tagged}'")
    cli("compare", "grid.toml", "--out", "out")
    assert "| cached |" in Path("out/results.md").read_text()
    assert next(csv.DictReader(Path("out/results.csv").read_text().splitlines()))["seconds"] == ""


@pytest.mark.parametrize(
    ("wins", "losses", "words"),
    [
        (12, 0, "“new” is 40.0 points of F1 ahead of “old”. The difference is beyond noise"),
        (0, 12, "“new” is 40.0 points of F1 behind “old”. The difference is beyond noise"),
        (7, 5, "“new” is 6.7 points of F1 ahead of “old”. The difference is within noise"),
        (6, 6, "“new” is level with “old” on F1. The difference is within noise"),
        (5, 0, "within noise: they differ on only 5 of the dialogues"),
        (0, 0, "“new” gives the same answers as “old”."),
    ],
)
def test_a_sentence_names_both_runs_and_says_whether_their_difference_is_noise(wins, losses, words):
    rows = questions(30, ["+-"])
    new = [Record(index=n, answer=[1 if wins <= n < wins + losses else 0]) for n in range(30)]
    old = [Record(index=n, answer=[1 if n < wins else 0]) for n in range(30)]
    assert words in Difference.of(rows, new, old).sentence("new", "old", on_tags=False)


def test_score_says_that_sentence(cli):
    rows = write_questions(Path("rows.jsonl"), questions(8, ["+-"]))
    Path("new.jsonl").write_text("[0]\n" * 8)
    Path("old.jsonl").write_text("[1]\n" * 8)
    printed = cli("score", rows, "new.jsonl", "--against", "old.jsonl").out
    assert "“new.jsonl” is 100.0 points of F1 ahead of “old.jsonl”. The difference is beyond noise" in printed
