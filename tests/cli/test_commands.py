import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from rexgot.cli import startup
from tests.fakes import oracle, question, questions, write_questions


@pytest.fixture
def rows():
    return write_questions(Path("rows.jsonl"), questions(40))


def modules_after(*arguments):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from rexgot.cli.app import main; main()"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    ).stdout.split()


def test_help_imports_nothing_heavy():
    assert not {"dspy", "torch", "numpy", "optuna", "matplotlib"} & set(modules_after("eval", "--help"))


def test_an_api_run_never_imports_torch(server, rows):
    imported = modules_after("eval", rows, "--limit", "1", "--lm", "api")
    assert "dspy" in imported and "torch" not in imported


def test_ask_shows_the_steps_and_the_answer_and_leaves_text_as_text(cli, local):
    turn = "A: [bold red]hi[/] <script> \x1b[2J"
    flags = ["--dialogue", turn, "--question", "Why?", "--option", "an apt thing x [/]", "--option", "an odd thing y"]
    flags += [flag for name in "cdefg" for flag in ("--option", f"an odd thing {name}")]
    out = cli("ask", *flags, "--explain").out
    for expected in (
        "A kept",
        "G excluded",
        "I. Exclusion: A kept 0.98",
        "Answer: A (confidence",
        "✓, ✗: Selected or not.",
    ):
        assert expected in out
    assert "[bold red]hi[/] <script>" in out and "x [/]" in out and "\x1b" not in out
    assert json.loads(cli("ask", *flags, "--json").out)["answer"] == [0]
    assert cli("ask", *flags, "--mermaid").out.startswith("flowchart")


def test_predict_reads_standard_input_keeps_the_order_and_shows_failures(cli, server, monkeypatch):
    unlabelled = write_questions(
        Path("rows.jsonl"), [question("+-" if n % 2 else "-+", n, answer=None) for n in range(70)]
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(unlabelled.read_bytes())))
    server.write = lambda prompt: "Hmm" if "n1x" in prompt else oracle(prompt)
    outcome = cli("predict", "-", "--program", "prompt", "--lm", "api")
    answers = [json.loads(line)["answer"] for line in outcome.out.splitlines()]
    assert answers == [[1], None, *[[1], [0]] * 34]
    assert outcome.code == 1 and "question 2 failed" in outcome.err


def test_eval_then_score_agree(cli, local, rows):
    local.skill, local.noise = 0.5, 1
    summary = json.loads(cli("eval", rows, "--out", "run", "--sample", 20, "--paths", 2, "--json").out)
    assert summary == json.loads(Path("run/summary.json").read_text())
    assert (summary["questions"], summary["settings"]["paths"], summary["format_version"]) == (20, 2, 4)
    scored = json.loads(cli("score", rows, "run/predictions.jsonl", "--sample", 20, "--json").out)
    assert 0 < scored["em"] == summary["em"] < 100 and scored["f1"] == summary["f1"]
    assert cli("report", "run", "--mermaid", 20).out.startswith("flowchart")


def test_score_takes_anyones_predictions(cli):
    rows = write_questions(Path("rows.jsonl"), questions(2))
    Path("theirs.jsonl").write_text('{"answer": [0, 2]}\n[1]\n')
    Path("better.jsonl").write_text("[0, 2]\n[1, 2]\n")
    card = json.loads(cli("score", rows, "theirs.jsonl", "--against", "better.jsonl", "--json").out)
    assert (card["em"], card["difference"]["em"]["value"]) == (50, -50)
    Path("theirs.jsonl").write_text("[0]\n[4]\n")
    assert cli("score", rows, "theirs.jsonl").is_one_line_error("line 2", "0 to 3")
    Path("theirs.jsonl").write_text("[0]\n")
    assert cli("score", rows, "theirs.jsonl").is_one_line_error("1 predictions for 2 questions")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["eval", "broken.jsonl"], ["broken.jsonl, line 41", "options"]),
        (["predict", "missing.jsonl"], ["missing.jsonl", "check the path"]),
        (["eval", "rows.jsonl", "--program", "magic"], ["unknown program"]),
        (["eval", "rows.jsonl", "--program", "mine.py"], ["mine.py:Class"]),
        (["eval", "rows.jsonl", "--shots", "1"], ["--train"]),
        (["eval", "rows.jsonl", "--shots", "1", "--train", "rows.jsonl"], ["outside the evaluated data"]),
        (["ask", "--question", "Why?"], ["--dialogue"]),
        (["compile", "rows.jsonl", "--out", "rows.jsonl"], ["not a saved program"]),
        (["finetune", "rows.jsonl", "--out", "tuned", "--learning-rate", "0"], ["learning_rate"]),
        (["eval", "rows.jsonl", "--column", "mood=Name"], ["mood", "'speaker' or 'time'"]),
        (["report", "nowhere"], ["nowhere"]),
    ],
)
def test_bad_input_gives_one_line_before_any_model_loads(cli, rows, monkeypatch, arguments, words):
    Path("broken.jsonl").write_text(rows.read_text() + '{"dialogue": ["Hi"], "question": "Why?"}')
    monkeypatch.setattr(startup, "load_lm", lambda *_, **__: pytest.fail("a model was loaded"))
    assert cli(*arguments).is_one_line_error(*words)


def test_effort_bounds_the_paths_of_a_contested_question(cli, local, rows):
    local.skill = 0.2
    for effort, paths in (("low", 1), ("default", 1), ("high", 3)):
        line = json.loads(cli("predict", rows, "--limit", 1, "--graph", "--effort", effort).out)
        assert len(line["graph"]["paths"]) == paths


def test_an_unknown_model_gives_one_line(cli):
    assert cli("eval", "sample", "--lm", "flan-t5-bsae").is_one_line_error("unknown model", "did you mean flan-t5-base")
    assert cli("eval", "sample", "--lm", "runs/compiled.json").is_one_line_error("is no model", "--program")


def test_compile_then_run_and_report(cli, local, rows):
    local.skill, local.noise = 0.6, 1
    outcome = cli("compile", rows, "--out", "out/tuned.json", "--trials", 2, "--limit", 12)
    assert outcome.code == 0 and "cross-validated" in outcome.out and Path("out/tuned.study.db").exists()
    evaluation = cli("eval", rows, "--program", "out/tuned.json", "--limit", 5)
    assert "compiled" in evaluation.out and "warning: the program learned from 5 of these dialogues" in evaluation.err
    page = Path(cli("report", "out/tuned.json").out.strip()).read_text()
    assert all(part in page for part in ("History", "Accuracy against cost", "Chosen settings"))


def test_compiling_on_an_api_stops_at_the_cost_limit_and_stores_no_key(cli, server, monkeypatch):
    monkeypatch.setenv("TOY_KEY", "sk-secret")
    with Path("rexgot.toml").open("a") as config:
        config.write('api_key_env = "TOY_KEY"\nconcurrency = 1')
    rows = write_questions(Path("rows.jsonl"), questions(10))
    outcome = cli(
        "compile", rows, "--lm", "api", "--program", "prompt", "--out", "p.json", "--max-cost", 0.002, "--json"
    )
    record = json.loads(outcome.out)
    assert 1 <= len(record["trials"]) < 60 and "--max-cost" in " ".join(record["notes"])
    assert b"sk-secret" not in Path("p.json").read_bytes() + Path("p.study.db").read_bytes()
