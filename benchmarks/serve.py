"""`rexgot serve`: how long a short request takes beside large ones, and its rows a second against `predict`'s.

python benchmarks/serve.py                      # a short request: first, alone, and beside large ones
python benchmarks/serve.py banking/dev.jsonl    # also rows a second, the same answers, and memory

Each request is one row of the data, which is gone through again if it is too short. Both sides run without the cache.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import count, cycle, islice
from pathlib import Path
from select import select
from statistics import median
from typing import Any

import dspy
import psutil

import rexgot
from rexgot.inference.records import Record, answer_all
from rexgot.question import Question

MEMORY_READINGS = 10
LIST_LENGTH = 512
DIALOGUE_BYTES = 94_000
PAUSE_SECONDS = 0.1
TASK = {
    "question": "Why did the customer write?",
    "options": [
        "A delivery is late.",
        "A product is broken.",
        "They want a refund.",
        "They cannot log in.",
        "They ask about a bill.",
        "They say thank you.",
    ],
}
# Identical jobs in flight run once, so every text gets a number of its own.
_numbers = count(1000)


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process

    def send(self, body: Any) -> HTTPConnection:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=600)
        connection.request("POST", "/predict", json.dumps(body), {"Content-Type": "application/json"})
        return connection

    def post(self, body: Any) -> Any:
        with closing(self.send(body)) as connection:
            return reply_of(connection)


def reply_of(connection: HTTPConnection) -> Any:
    response = connection.getresponse()
    if response.status != 200:
        raise SystemExit(f"the server said {response.status}: {response.read().decode()}")
    return json.load(response)


@contextmanager
def serving(lm: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "rexgot", "serve", "--port", "0", "--lm", lm]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = next(match[1] for line in process.stderr if (match := re.match(r"serving on \S+:(\d+);", line)))
            yield Server(int(port), psutil.Process(process.pid))
        finally:
            process.terminate()


def short_question() -> dict[str, Any]:
    return TASK | {"dialogue": f"My parcel, order {next(_numbers)}, is a week late and nobody has told me why."}


def long_question() -> dict[str, Any]:
    turns: list[str] = []
    while sum(map(len, turns)) < DIALOGUE_BYTES:
        turns.append(f"Customer: I am still waiting for order {next(_numbers)}, which should have come on Monday.")
        turns.append("Agent: I am sorry to hear that. Let me ask the warehouse where it is now.")
    return TASK | {"dialogue": turns}


def seconds_of_a_short_request(server: Server) -> float:
    start = time.perf_counter()
    answer = server.post(short_question())
    if answer["error"]:
        raise SystemExit(answer["error"])
    return time.perf_counter() - start


def seconds_beside(server: Server, large: Any) -> tuple[list[float], float]:
    """The times of short requests, sent one by one for as long as the large one takes; and its own time."""
    seconds = []
    start = time.perf_counter()
    with closing(server.send(large)) as connection:
        while not select([connection.sock], [], [], PAUSE_SECONDS)[0]:
            seconds.append(seconds_of_a_short_request(server))
        reply_of(connection)
    return seconds, time.perf_counter() - start


def spread(seconds: list[float]) -> str:
    return f"median {median(seconds):.2f} s, longest {max(seconds):.2f} s of {len(seconds)}"


def report_waits(server: Server) -> None:
    print(f"the first short request: {seconds_of_a_short_request(server):.2f} s")
    print(f"alone: {spread([seconds_of_a_short_request(server) for _ in range(10)])}")
    large_requests = {
        f"a list of {LIST_LENGTH}": [short_question() for _ in range(LIST_LENGTH)],
        f"a dialogue of {DIALOGUE_BYTES // 1000} KB": long_question(),
    }
    for name, large in large_requests.items():
        seconds, own_seconds = seconds_beside(server, large)
        print(f"beside {name}, which took {own_seconds:.1f} s: {spread(seconds)}")


def predict(questions: list[Question], lm: str, warm_up: int) -> tuple[list[Record], float]:
    """The records, and the rows a second."""
    with dspy.context(lm=rexgot.load_lm(lm, cache=False)):
        program = rexgot.ReXGoT()
        list(answer_all(program, enumerate(questions[:warm_up])))
        start = time.perf_counter()
        records = list(answer_all(program, enumerate(questions)))
    return records, len(records) / (time.perf_counter() - start)


def serve(server: Server, questions: list[Question], clients: int) -> tuple[list[dict], float, list[int]]:
    """The answers, the rows a second, and the server's memory in MB as the requests go by."""
    bodies = [question.model_dump(exclude={"answer"}) for question in questions]
    answers = []
    memory = []
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        for answer in pool.map(server.post, bodies):
            answers.append(answer)
            if len(answers) % max(1, len(questions) // MEMORY_READINGS) == 0:
                memory.append(server.process.memory_info().rss >> 20)
    return answers, len(answers) / (time.perf_counter() - start), memory


def report_throughput(server: Server, arguments: argparse.Namespace) -> None:
    questions = list(islice(cycle(rexgot.load_data(arguments.data)), arguments.requests))
    records, direct = predict(questions[: arguments.compared], arguments.lm, arguments.clients)
    answers, served, memory = serve(server, questions, arguments.clients)
    pairs = list(zip(records, answers, strict=False))
    same = sum((record.answer, record.error) == (answer["answer"], answer["error"]) for record, answer in pairs)
    print(f"predict: {direct:.1f} rows/s; serve, {arguments.clients} clients: {served:.1f} ({served / direct:.0%})")
    print(f"the same answer: {same} of {len(pairs)}; failed: {sum(bool(answer['error']) for answer in answers)}")
    print(f"the server's memory over {len(answers)} requests, MB: {' '.join(map(str, memory))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--compared", type=int, default=1000, help="how many of them predict answers too")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--lm", default="flan-t5-small")
    arguments = parser.parse_args()
    with serving(arguments.lm) as server:
        report_waits(server)
        if arguments.data:
            report_throughput(server, arguments)


if __name__ == "__main__":
    main()
