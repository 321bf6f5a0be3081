"""Whole runs against a server that fails, and against a budget."""

import json
import random
import subprocess
import sys
from pathlib import Path

import dspy
import pytest

from rexgot.eval.run_folder import Run
from rexgot.lm.remote import engine as api
from tests.fakes import oracle, questions, write_questions

KEY = "sk-secret-0123"
FAULTS = [(429, "slow down", {"Retry-After": 1}), (500, f"bad header {KEY}", {}), (503, "busy", {}), "drop", "garble"]


def answers(folder):
    return [(record.index, record.answer) for record in Run.read(Path(folder)).records]


def test_with_30_percent_of_calls_failing_200_questions_end_as_in_a_clean_run(cli, server, monkeypatch, caplog):
    monkeypatch.setenv("TOY_KEY", KEY)
    monkeypatch.setattr(api, "LONGEST_WAIT", 0.01)
    with Path("rexgot.toml").open("a") as config:
        config.write('api_key_env = "TOY_KEY"\ntimeout = 0.9')
    # Sometimes wrong, so that an answer given to the wrong question would show.
    server.write = lambda prompt: (
        "Answer: B" if random.Random(prompt).random() < 0.1 and "letters" in prompt else oracle(prompt)
    )
    command = ["eval", write_questions(Path("rows.jsonl"), questions(200, ["+-", "-+"])), "--lm", "api", "--paths", 1]
    command += ["--program", "rexgot-no-got"]
    assert cli(*command, "--out", "clean", "--no-cache").code == 0
    dspy.configure_cache(enable_disk_cache=True, disk_cache_dir="dspy-cache")
    rng = random.Random(0)
    server.fault = lambda body: rng.choices([None, "hang", *FAULTS], [70, 1, *[5.8] * 5])[0]
    outcomes = [cli(*command, "--out", "faulty")]
    while outcomes[-1].code == 1 and len(outcomes) < 15:
        outcomes.append(cli(*command, "--out", "faulty"))
    assert (outcomes[0].code, outcomes[-1].code) == (1, 0)
    assert answers("faulty") == answers("clean")
    assert len(Path("faulty/predictions.jsonl").read_text().splitlines()) == 200
    files = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert KEY.encode() not in files and KEY not in str(outcomes) + caplog.text


@pytest.mark.parametrize("budget", [("--max-calls", 10), ("--max-cost", 0.00105)])
def test_a_budget_stops_a_run_which_then_resumes_and_cache_hits_are_free(cli, server, budget):
    with Path("rexgot.toml").open("a") as config:
        config.write("concurrency = 1")
    dspy.configure_cache(enable_disk_cache=True, disk_cache_dir="dspy-cache")
    command = [
        "eval",
        write_questions(Path("rows.jsonl"), questions(15)),
        "--lm",
        "api",
        "--program",
        "prompt",
        *budget,
    ]
    stopped = cli(*command, "--out", "run")
    assert (stopped.code, len(server.bodies), stopped.err.count("\n")) == (1, 10, 1) and budget[0] in stopped.err
    assert json.loads(cli(*command, "--out", "run", "--json").out)["em"] == 100
    assert json.loads(cli(*command, "--json").out)["cost"] == 0
    assert len(server.bodies) == 15


def test_a_damaged_reply_cache_is_never_a_traceback(server, tmp_path):
    cache = tmp_path / "dspy-cache/000"
    cache.mkdir(parents=True)
    (cache / "cache.db").write_text("not a database " * 100)
    rows = write_questions(Path("rows.jsonl"), questions(2))
    done = subprocess.run(
        [sys.executable, "-m", "rexgot", "predict", rows, "--lm", "api"], capture_output=True, text=True
    )
    assert [json.loads(line)["answer"] for line in done.stdout.splitlines()] == [[0, 2], [1, 2]]
    assert "Traceback" not in done.stderr and "cache" in done.stderr
