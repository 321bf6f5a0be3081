"""A real server. It proves the protocol, not accuracy. `make test-server` installs llama.cpp and runs this."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import dspy
import pytest

import rexgot
from rexgot.errors import ModelError

SERVER, MODEL = os.environ.get("REXGOT_LLAMA_SERVER"), os.environ.get("REXGOT_GGUF")
pytestmark = pytest.mark.skipif(not (SERVER and MODEL), reason="run by `make test-server`")


def fact(said, right, wrong):
    return rexgot.Question(dialogue=[f"A: {said}"], question="What is true?", options=[right, wrong], answer=[0])


TRAIN = [fact("It is raining.", "It is wet.", "It is dry."), fact("It is night.", "It is dark.", "It is bright.")]
TEST = [fact(f"It is {degrees} degrees below zero.", "It is cold.", "It is hot.") for degrees in range(10, 15)]


class Llama:
    def __init__(self):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.start()

    def start(self):
        command = [SERVER, "--model", MODEL, "--host", "127.0.0.1", "--port", str(self.port), "--ctx-size", "4096"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while self.process.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{self.port}/health"):
                return
            time.sleep(0.2)
        pytest.fail("llama-server did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def lm(self):
        address = f"http://127.0.0.1:{self.port}/v1"
        return rexgot.load_lm("smol", api_base=address, concurrency=1, timeout=300, max_tokens=64, cache=False)


@pytest.fixture
def llama():
    running = Llama()
    yield running
    running.kill()


def test_written_reasoning(llama):
    # A 135M model follows the reply format only once it has seen it.
    program = rexgot.few_shot(rexgot.ReXGoT(paths=1), TRAIN, 2)
    with dspy.context(lm=llama.lm()):
        record = rexgot.evaluate(program, TEST[:1]).records[0]
    assert record.error is None and record.usage.output_tokens > 0
    assert [step.name for step in record.graph.paths[0].steps] == ["exclude", "analyse", "combine"]


def test_scored_reasoning_a_killed_server_and_a_resume(llama):
    program = rexgot.few_shot(rexgot.load_program("team", reasoning="scored"), TRAIN, 2)

    def kill_after_two(done, total):
        if done == 2:
            llama.kill()

    with dspy.context(lm=llama.lm()), pytest.raises(ModelError, match="cannot reach"):
        rexgot.evaluate(program, TEST, "run", progress=kill_after_two)
    saved = Path("run/predictions.jsonl").read_text().splitlines()[:2]
    llama.start()
    with dspy.context(lm=llama.lm()):
        run = rexgot.evaluate(program, TEST, "run")
    assert run.summary.failed == 0 and run.summary.lm["logprobs"]
    assert len(saved) == 2 and set(saved) <= set(Path("run/predictions.jsonl").read_text().splitlines())
