"""rexgot beside other ways of doing the same work, on the same questions, with no cache.

python benchmarks/speed.py DATA --tags banking/test.jsonl --tags services/test.jsonl

`--int8-peer` needs `pip install '.[benchmarks]'`.
"""

import logging
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import typer
from contenders import (
    Measurement,
    Task,
    arithmetic_limit,
    default,
    engine,
    paper_pattern,
    pipeline,
    program,
)
from libraries import LIBRARIES
from peer import MODELS

from rexgot.lm.local import hardware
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


def _row(name: str, measurement: Measurement, reference: Measurement) -> None:
    cells = f"{measurement.seconds:.3f} | {reference.seconds / measurement.seconds:.1f}×"
    print(f"| {name} | {cells} | {measurement.gigabytes:.1f} | {measurement.accuracy} |", flush=True)


def _beside_earlier(task: Task, checkout: Path) -> None:
    """Both engines run the same jobs. A new process imports rexgot from where this one would."""
    now = isolated(default, task)
    own = isolated(engine, task, now.jobs)
    sys.path.insert(0, str(checkout.resolve() / "src"))
    earlier, before = isolated(engine, task, now.jobs), isolated(program, task)
    del sys.path[0]
    tokens = sum(job.size for job in now.jobs)
    changed = sum(one != other for one, other in zip(now.answers, before.answers, strict=True))
    print(
        f"{task.data}: {tokens / own.seconds:.0f} tokens a second in {own.gigabytes:.1f} GB, "
        f"{earlier.seconds / own.seconds:.2f} times the earlier engine's. {changed} of {task.sample} answers differ.",
        flush=True,
    )


def main(
    data: str,
    sample: int = 30,
    slow_sample: Annotated[int, typer.Option(help="How many of the questions the slow rows take.")] = 5,
    lm: str = "flan-t5-base",
    saved: Annotated[list[str] | None, typer.Option(help="A compiled file or fine-tuned folder to time too.")] = None,
    tags: Annotated[list[str] | None, typer.Option(help="Data to tag, beside the peer. Repeatable.")] = None,
    int8_peer: Annotated[bool, typer.Option(help="Time the peer in 8 bits on OpenVINO too.")] = False,
    earlier: Annotated[Path | None, typer.Option(help="An earlier checkout, to compare the engine with.")] = None,
    compared: Annotated[int, typer.Option(help="How many questions that comparison takes.")] = 200,
) -> None:
    task, slow = Task(data, sample, lm), Task(data, slow_sample, lm)
    print("| Whole programs | Seconds a question | Speed-up | Peak GB | F1 / EM / F1 of yes |\n|---|---|---|---|---|")
    paper, ours = isolated(paper_pattern, slow), isolated(default, task)
    _row("The paper's call pattern", paper, paper)
    _row("Default", ours, paper)
    _row("Three written paths", isolated(program, task, reasoning="written", paths=3), paper)
    for name in saved or ():
        _row(name, isolated(program, task, name), paper)
    for file in tags or ():
        tagging = task._replace(data=file)
        peer = isolated(pipeline, tagging, "float32")
        _row(f"{file}: the peer in float32", peer, peer)
        if (precision := hardware.float_precision("cpu")) != "float32":
            _row(f"{file}: the peer in {precision}", isolated(pipeline, tagging, precision), peer)
        for library in (name for name in LIBRARIES if int8_peer and name.startswith("OpenVINO")):
            _row(f"{file}: the peer on {library}", isolated(pipeline, tagging, library), peer)
        _row(f"{file}: rexgot on the peer's model", isolated(program, tagging._replace(lm=MODELS["base"])), peer)
        _row(f"{file}: default", isolated(program, tagging), peer)
    own, limit = (isolated(contender, task, ours.jobs).seconds for contender in (engine, arithmetic_limit))
    print(f"\nThe limit is {limit / sample:.3f} s a question; the engine reaches {limit / own:.0%} of it.")
    print(f"DSPy and rexgot's own Python take {ours.python_seconds / ours.seconds:.1%} of the default's time.")
    for file in (data, *(tags or ())[:1]) if earlier else ():
        _beside_earlier(task._replace(data=file, sample=compared), earlier)


if __name__ == "__main__":
    typer.run(main)
