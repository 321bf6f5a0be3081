"""Accuracy against the number of labels that a plain `compile` is given.

python benchmarks/label_curve.py banking/dev.jsonl banking/test.jsonl --sizes 20:3 50:3 200:3

Each size is LABELS:DRAWS, and each draw is a row. Replies that are in the cache shorten the time.
"""

import argparse
from statistics import fmean
from typing import Any

import dspy

import rexgot
from rexgot.eval.compile_record import CompileRecord
from rexgot.export.columns import Export

COLUMNS = ["Labels", "F1 of yes", "F1", "EM", "Failed", "Unmarked rows", "Printed gain", "Changed", "Seconds"]


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def scores(run: Any) -> list[object]:
    summary = run.summary
    return [*(f"{each:.1f}" for each in (summary.micro_f1, summary.f1, summary.em)), summary.failed, unmarked(run)]


def unmarked(run: Any) -> str:
    """The share of the rows that have no review mark, how many of those are right, and their mean confidence."""
    pairs = zip(run.questions, run.records, strict=True)
    sure = [(question, record) for question, record in pairs if not Export().needs_review(record, question)]
    if not sure:
        return "none"
    right = fmean(record.answer == question.gold for question, record in sure)
    confidence = fmean(record.confidence for _, record in sure)
    return f"{len(sure) / len(run.records):.0%}, {right:.0%} right, confidence {confidence:.0%}"


def compiling(program: Any) -> list[object]:
    record = CompileRecord.model_validate(program.origin.report)
    gains = record.held_out.gain if record.held_out else {}
    gain = ", ".join(f"{name.upper()} {gains[name].text(signed=True)}" for name in ("f1", "em") if name in gains)
    return [gain, ", ".join(change.what for change in record.changes), f"{record.seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--sizes", nargs="*", default=["20:3", "50:3", "200:3"])
    parser.add_argument("--learn", action="append", help="repeatable: what the labels may change")
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--lm", default="flan-t5-base")
    arguments = parser.parse_args()
    test = rexgot.load_data(arguments.test, sample=arguments.sample, seed=0, labelled=True)
    show(*COLUMNS)
    with dspy.context(lm=rexgot.load_lm(arguments.lm)):
        show(0, *scores(rexgot.evaluate(rexgot.ReXGoT(), test)))
        for size, draws in (map(int, each.split(":")) for each in arguments.sizes):
            for seed in range(draws):
                train = rexgot.load_data(arguments.train, sample=size, seed=seed, labelled=True)
                program = rexgot.Compiler(seed=seed, learn=arguments.learn).compile(rexgot.ReXGoT(), trainset=train)
                show(size, *scores(rexgot.evaluate(program, test)), *compiling(program))


if __name__ == "__main__":
    main()
