import errno
import json
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

import rexgot
from rexgot.errors import InputError, QuestionError
from rexgot.eval.run_folder import Run, locked
from tests.fakes import OPTION, oracle, questions, write_questions

LOG = Path("run/predictions.jsonl")
ROWS = questions(12)
# A suite started in the background inherits an ignored SIGINT.
INTERRUPTIBLE = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); from rexgot.cli.app import main; main()"
)


def evaluate(rows=ROWS, **settings):
    return rexgot.evaluate(rexgot.load_program("prompt", **settings), rows, "run")


def saved_indexes():
    return [json.loads(line)["index"] for line in LOG.read_text().splitlines()]


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_killed_run_resumes_and_gets_each_question_once(server, cli, stop, code):
    released = threading.Event()
    server.fault = lambda body: released.wait(60) and None if len(server.bodies) > 15 else None
    arguments = ["eval", write_questions(Path("rows.jsonl"), questions(40)), "--out", "run", "--lm", "api"]
    arguments += ["--program", "prompt", "--no-cache"]
    with subprocess.Popen([sys.executable, "-c", INTERRUPTIBLE, *arguments], stderr=subprocess.PIPE) as process:
        while not (LOG.exists() and LOG.read_text().count("\n") >= 5 and len(server.bodies) > 15):
            assert process.poll() is None
            time.sleep(0.02)
        assert cli(*arguments).is_one_line_error("another run is using")
        process.send_signal(stop)
        assert process.wait() == code and b"Traceback" not in process.stderr.read()
    released.set()
    before = set(saved_indexes())
    server.bodies.clear()
    assert cli(*arguments).code == 0
    asked = Counter(OPTION.search(body["messages"][-1]["content"])[2] for body in server.bodies)
    assert asked == {f"n{index}x0": 1 for index in range(40) if index not in before}
    assert saved_indexes() == list(range(40))
    assert Run.read(Path("run")).summary.em == 100


def test_a_torn_last_line_is_asked_again(engine):
    evaluate()
    LOG.write_bytes(LOG.read_bytes()[:-40])
    engine.requests.clear()
    assert evaluate().summary.em == 100
    assert (len(engine.requests), saved_indexes()) == (1, list(range(12)))


def test_a_full_disk_stops_the_run_and_loses_nothing(engine, monkeypatch):
    real_open = Path.open

    def filling(path, mode="r", *arguments, **keywords):
        if mode == "ab" and path.read_bytes().count(b"\n") == 4:
            path.write_bytes(path.read_bytes() + b'{"index": 7, "ans')
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, mode, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", filling)
        with pytest.raises(InputError, match="No space left"):
            evaluate()
    progress = []
    rexgot.evaluate(rexgot.load_program("prompt"), ROWS, "run", progress=lambda done, total: progress.append(done))
    assert (progress[0], saved_indexes()) == (4, list(range(12)))


def test_only_failed_questions_are_retried(engine):
    def write(prompt):
        if "n3x" in prompt:
            raise QuestionError("the model produced NaN logits")
        return oracle(prompt)

    engine.write = write
    assert evaluate(reasoning="written").summary.failed == 1
    engine.write = oracle
    second = evaluate(reasoning="written").summary
    assert (second.failed, second.usage.calls, len(engine.requests)) == (0, 12, 13)


def test_a_folder_refuses_other_settings_data_or_models(engine):
    evaluate()
    kept = LOG.read_bytes()
    with pytest.raises(InputError, match="paths 1, not 2"):
        evaluate(paths=2)
    with pytest.raises(InputError, match="other data"):
        evaluate(ROWS[:5])
    engine.name = "another"
    with pytest.raises(InputError, match="lm model fake, not another"):
        evaluate()
    assert LOG.read_bytes() == kept


def test_a_folder_in_use_or_with_a_users_file_is_refused(engine):
    with locked(Path("run")), pytest.raises(InputError, match="another run"):
        evaluate()
    LOG.write_text("mine")
    with pytest.raises(InputError, match="not from a run"):
        evaluate()
    assert LOG.read_text() == "mine"
