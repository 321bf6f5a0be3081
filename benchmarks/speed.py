"""rexgot beside other ways of doing the same work, on the same questions, with no cache.

python benchmarks/speed.py DATA --saved runs/tuned --tags banking/test.jsonl
"""

import logging
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from typing import Annotated, Any

import typer
from contenders import (
    Measurement,
    Task,
    arithmetic_limit,
    ctranslate2_int8,
    default,
    engine,
    lm_eval_harness,
    paper_pattern,
    pipeline,
    program,
)
from pipelines import MODELS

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


def _row(name: str, measurement: Measurement, reference: Measurement, per: int = 1) -> None:
    cells = f"{measurement.seconds / per:.2f} | {reference.seconds / measurement.seconds:.1f}×"
    print(f"| {name} | {cells} | {measurement.gigabytes:.1f} | {measurement.accuracy} |", flush=True)


def main(
    data: str,
    sample: int = 40,
    slow_sample: Annotated[int, typer.Option(help="How many of the questions the slow rows take.")] = 8,
    lm: str = "flan-t5-base",
    saved: Annotated[list[str] | None, typer.Option(help="A compiled file or fine-tuned folder to time too.")] = None,
    tags: Annotated[str | None, typer.Option(help="Data to tag, beside transformers' zero-shot pipeline.")] = None,
    engines: Annotated[bool, typer.Option(help="Also time the engines of the bench extra.")] = False,
) -> None:
    task, slow = Task(data, sample, lm), Task(data, slow_sample, lm)
    print("| Whole programs | Seconds a question | Speed-up | Peak GB | F1 / EM / F1 of yes |\n|---|---|---|---|---|")
    paper, ours = isolated(paper_pattern, slow), isolated(default, task)
    _row("The paper's call pattern", paper, paper)
    _row("`--reasoning written`", isolated(program, slow, reasoning="written"), paper)
    _row("Default", ours, paper)
    for name in saved or ():
        _row(name, isolated(program, task, name), paper)
    if tags:
        peer = isolated(pipeline, task._replace(data=tags), MODELS[0])
        _row(f"Tags: {MODELS[0]}", peer, peer)
        _row("Tags: default", isolated(program, task._replace(data=tags)), peer)

    print("\n| The default's scoring requests | Seconds a question | Speed-up | Peak GB | |\n|---|---|---|---|---|")
    own = isolated(engine, task, ours.requests)
    _row("rexgot's engine", own, own, sample)
    for name, other in (
        {"lm-evaluation-harness": lm_eval_harness, "CTranslate2 int8": ctranslate2_int8}.items() if engines else ()
    ):
        _row(name, isolated(other, task, ours.requests), own, sample)
    limit = isolated(arithmetic_limit, task, ours.requests).seconds
    print(f"\nThe limit is {limit / sample:.2f} s a question; the engine reaches {limit / own.seconds:.0%}.")
    print(f"DSPy and rexgot's own Python take {ours.python_seconds / ours.seconds:.1%} of the default's time.")


if __name__ == "__main__":
    typer.run(main)
