"""Written reasoning against `transformers serve` on loopback."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.question import Question

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
pytestmark = pytest.mark.skipif(not os.environ.get("REXGOT_SERVERS"), reason="run by `make test-server`")


@pytest.fixture
def api_base(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        MODEL,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    log = tmp_path / "server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + 600
            while not listening(port):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def yes_or_no(place, fact, options):
    return Question(id=place, dialogue=[f"A: {fact}"], question="What is true?", options=options, answer=[0])


def test_written_reasoning_runs_against_a_real_server(api_base):
    # A 135M model follows the reply format only once it has seen it.
    train = [yes_or_no("rain", "It is raining.", ["It is wet.", "It is dry."])]
    program = rexgot.few_shot(rexgot.load_program("prompt"), train, 1)
    with dspy.context(lm=rexgot.load_lm(MODEL, api_base=api_base, concurrency=1, timeout=300, max_tokens=12)):
        run = rexgot.evaluate(program, [yes_or_no("snow", "It is snowing.", ["It is cold.", "It is hot."])])
    record = run.records[0]
    assert record.error is None and record.graph.reasoning == "written" and record.usage.output_tokens > 0
