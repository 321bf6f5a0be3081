"""`rexgot serve` under many clients, against `predict`: rows a second, the same answers, and memory.

python benchmarks/serve.py banking/dev.jsonl --requests 5000

Each request is one row of the data, which is gone through again if it is too short. Both sides run without the cache.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import dspy
import psutil

import rexgot
from rexgot.inference.records import Record, answer_all
from rexgot.question import Question

MEMORY_READINGS = 10


def predict(questions: list[Question], lm: str, warm_up: int) -> tuple[list[Record], float]:
    """The records, and the rows a second."""
    with dspy.context(lm=rexgot.load_lm(lm, cache=False)):
        program = rexgot.ReXGoT()
        list(answer_all(program, enumerate(questions[:warm_up])))
        start = time.perf_counter()
        records = list(answer_all(program, enumerate(questions)))
    return records, len(records) / (time.perf_counter() - start)


def serve(questions: list[Question], lm: str, clients: int) -> tuple[list[dict], float, list[int]]:
    """The answers, the rows a second, and the server's memory in MB as the requests go by."""
    command = [sys.executable, "-m", "rexgot", "serve", "--port", "0", "--lm", lm]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(clients) as pool:
        try:
            url = next(match[1] for line in server.stderr if (match := re.match(r"serving on (\S+);", line)))
            opener, process = build_opener(ProxyHandler({})), psutil.Process(server.pid)

            def post(question: Question) -> dict:
                body = question.model_dump_json(exclude={"answer"}).encode()
                request = Request(f"{url}/predict", body, {"Content-Type": "application/json"})
                with opener.open(request, timeout=600) as response:
                    return json.load(response)

            list(pool.map(post, questions[:clients]))
            answers, memory, start = [], [], time.perf_counter()
            for answer in pool.map(post, questions):
                answers.append(answer)
                if len(answers) % max(1, len(questions) // MEMORY_READINGS) == 0:
                    memory.append(process.memory_info().rss >> 20)
            return answers, len(answers) / (time.perf_counter() - start), memory
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--compared", type=int, default=1000, help="how many of them predict answers too")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--lm", default="flan-t5-small")
    arguments = parser.parse_args()
    questions = list(islice(cycle(rexgot.load_data(arguments.data)), arguments.requests))
    records, direct = predict(questions[: arguments.compared], arguments.lm, arguments.clients)
    answers, served, memory = serve(questions, arguments.lm, arguments.clients)
    pairs = list(zip(records, answers, strict=False))
    same = sum((record.answer, record.error) == (answer["answer"], answer["error"]) for record, answer in pairs)
    print(f"predict: {direct:.1f} rows/s; serve, {arguments.clients} clients: {served:.1f} ({served / direct:.0%})")
    print(f"the same answer: {same} of {len(pairs)}; failed: {sum(bool(answer['error']) for answer in answers)}")
    print(f"the server's memory over {len(answers)} requests, MB: {' '.join(map(str, memory))}")


if __name__ == "__main__":
    main()
