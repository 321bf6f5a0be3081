"""Score programs, and the peer, on several kinds of question.

python benchmarks/kinds.py banking=banking/test.jsonl meld=meld.test.jsonl --program rexgot --program team --peer base

A program after the first is also given as a paired difference from it, over all the kinds. With `--shots`, a kind is
KIND=FILE,LABELLED_FILE.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import dspy

import rexgot
from rexgot.eval.metrics import score
from rexgot.eval.statistics import paired_difference

COLUMNS = [
    "Run",
    "F1 of yes",
    "F1",
    "EM",
    "Selected / right",
    "Calibration error",
    "Tokens",
    "Seconds",
    "Failed",
    "Step I excludes wrong / right",
]


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def show_run(label: str, run: Any) -> None:
    summary = run.summary
    calibration = summary.diagnostics.calibration
    show(
        label,
        *(summary.intervals[name].text() if summary.intervals else "" for name in ("micro_f1", "f1", "em")),
        f"{summary.mean_selected or 0:.2f} / {summary.mean_right or 0:.2f}",
        f"{calibration.expected_error:.3f}" if calibration else "",
        f"{summary.usage.tokens / summary.questions:.0f}",
        f"{summary.seconds / summary.questions:.2f}",
        summary.failed,
        excluded_shares(run),
    )


def excluded_shares(run: Any) -> str:
    """The shares of the wrong options, and of the right ones, that step I excluded on the first path."""
    excluded: dict[bool, list[bool]] = {False: [], True: []}
    for question, record in zip(run.questions, run.records, strict=True):
        steps = record.graph.paths[0].steps if record.graph else []
        if steps and steps[0].name == "exclude":
            for index, node in enumerate(steps[0].nodes):
                excluded[index in question.gold].append(bool(node and not node.right))
    return " / ".join(f"{fmean(side):.1%}" for side in excluded.values() if side)


def show_peer(kinds: dict[str, list[rexgot.Question]], size: str) -> None:
    import peer

    pipeline = peer.load("bfloat16", size)
    for kind, questions in kinds.items():
        started = time.perf_counter()
        outcomes = peer.outcomes(pipeline, questions)
        seconds = (time.perf_counter() - started) / len(questions)
        scores = score(outcomes)
        cells = (f"{value:.1f}" for value in (scores.micro_f1, scores.f1, scores.em))
        show(f"peer, {kind}", *cells, "", "", "", f"{seconds:.2f}", 0, "")


def variants(arguments: Any, labelled: str, questions: Sequence[rexgot.Question]) -> Iterator[tuple[str, int, Any]]:
    """Each program's label, the number of its draw, and the program."""
    for name in arguments.program or ["rexgot"]:
        given = {"select": arguments.select, "reasoning": arguments.reasoning}
        program = rexgot.load_program(name, **{key: value for key, value in given.items() if value})
        for shots in arguments.shots:
            for seed in range(arguments.draws if shots else 1):
                train = rexgot.load_data(labelled, labelled=True) if shots else []
                label = f"{name}, {shots} shots" if shots else name
                yield (
                    label,
                    seed,
                    rexgot.few_shot(program, train, shots, evaluated=questions, seed=seed, learn=arguments.learn),
                )


Runs = dict[str, list[tuple[str, Any]]]
"""By a program's label, each kind with a run on it."""


def show_differences(runs: Runs) -> None:
    first, *others = runs
    for label in others:
        pairs = [(run.questions, run.records, dict(runs[first])[kind].records) for kind, run in runs[label]]
        pooled = ([each for part in parts for each in part] for parts in zip(*pairs, strict=True))
        differences = paired_difference(*pooled)
        tokens = [fmean(run.summary.usage.tokens for _, run in runs[each]) for each in (label, first)]
        cells = (differences[name].text(signed=True) for name in ("micro_f1", "f1", "em"))
        show(f"{label} less {first}", *cells, "", "", f"{tokens[0] / tokens[1] - 1:+.0%}", "", "", "")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="+", metavar="KIND=FILE")
    parser.add_argument("--lm", default="flan-t5-base", help="`none` runs only the peer")
    parser.add_argument("--no-adapter", action="store_true", help="run the model's own weights")
    parser.add_argument("--program", action="append", help="repeatable; default: rexgot")
    parser.add_argument("--select")
    parser.add_argument("--reasoning")
    parser.add_argument("--shots", type=int, nargs="+", default=[0])
    parser.add_argument("--learn", action="append", help="repeatable: what the shots may change")
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--sample", type=int, default=200, help="questions drawn at random from each file")
    parser.add_argument("--peer", choices=["base", "large"])
    return parser.parse_args()


def sampled(path: str, count: int) -> list[rexgot.Question]:
    questions = rexgot.load_data(path, labelled=True)
    return rexgot.load_data(questions, sample=min(count, len(questions)), seed=0)


def main() -> None:
    arguments = parse_arguments()
    files = {kind: paths.partition(",") for kind, paths in (each.split("=") for each in arguments.kinds)}
    kinds = {kind: sampled(paths[0], arguments.sample) for kind, paths in files.items()}
    show(*COLUMNS)
    if arguments.peer:
        show_peer(kinds, arguments.peer)
    if arguments.lm == "none":
        return
    runs: Runs = defaultdict(list)
    with dspy.context(lm=rexgot.load_lm(arguments.lm, adapter=not arguments.no_adapter)):
        for kind, questions in kinds.items():
            for label, draw, program in variants(arguments, files[kind][2], questions):
                run = rexgot.evaluate(program, questions)
                runs[label].append((kind, run))
                show_run(f"{label}, {kind}, draw {draw + 1}" if draw else f"{label}, {kind}", run)
    show_differences(runs)


if __name__ == "__main__":
    main()
