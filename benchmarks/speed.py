"""rexgot beside other ways of doing the same work, on the same questions, with no cache.

python benchmarks/speed.py DATA --sample 8 --lm flan-t5-base
"""

import logging
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import typer
from contenders import (
    Measurement,
    Task,
    arithmetic_limit,
    ctranslate2_int8,
    engine,
    lm_eval_harness,
    paper_pattern,
    program,
)

from rexgot.lm.local.checkpoint import quietly


def isolated(contender: Any, *arguments: Any, **settings: Any) -> Measurement:
    """A process each, so that peak memory and thread pools are the contender's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_memory, contender, *arguments, **settings).result()


def _with_memory(contender: Any, *arguments: Any, **settings: Any) -> Measurement:
    logging.disable(logging.WARNING)
    with quietly():
        measurement: Measurement = contender(*arguments, **settings)
    measurement.gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return measurement


def main(data: str, sample: int = 8, lm: str = "flan-t5-base") -> None:
    task = Task(data, sample, lm)

    def row(name: str, measurement: Measurement, reference: Measurement) -> None:
        cells = f"{measurement.seconds / sample:.2f} | {reference.seconds / measurement.seconds:.1f}×"
        print(f"| {name} | {cells} | {measurement.gigabytes:.1f} | {measurement.accuracy} |", flush=True)

    print("| Whole programs | Seconds a question | Speed-up | Peak GB | F1 / EM |\n|---|---|---|---|---|")
    paper, default = isolated(paper_pattern, task), isolated(program, task)
    row("(a) The paper's call pattern", paper, paper)
    row("`--reasoning written --paths 3`", isolated(program, task, reasoning="written", paths=3), paper)
    row("Default", default, paper)
    row("`--effort low`", isolated(program, task, effort="low"), paper)

    print("\n| The default's scoring requests | Seconds a question | Speed-up | Peak GB | |\n|---|---|---|---|---|")
    harness, ours = isolated(lm_eval_harness, task, default.requests), isolated(engine, task, default.requests)
    row("(b) lm-evaluation-harness", harness, harness)
    row("(c) CTranslate2 int8", isolated(ctranslate2_int8, task, default.requests), harness)
    row("rexgot's engine", ours, harness)
    limit = isolated(arithmetic_limit, task, default.requests)
    share = limit.seconds / ours.seconds
    print(f"\n(d) The limit is {limit.seconds / sample:.2f} s a question; the engine reaches {share:.0%}.")
    print(f"DSPy and rexgot's own Python take {default.python_seconds / default.seconds:.1%} of the default's time.")


if __name__ == "__main__":
    typer.run(main)
