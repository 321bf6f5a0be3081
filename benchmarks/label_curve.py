"""Accuracy against the number of labels: compiled, and beside a logistic regression per tag on sentence vectors.

python benchmarks/label_curve.py banking/dev.jsonl banking/test.jsonl --figure docs/labels.svg

Each size is LABELS:DRAWS. Only the rule is learned, as with `compile --trials 1 --max-demos 0`.
"""

import argparse
from pathlib import Path
from statistics import fmean

import dspy
import numpy as np
from sklearn.linear_model import LogisticRegression

import rexgot
from rexgot.eval.metrics import Outcome, score
from rexgot.eval.report import charts
from rexgot.lm.embedding import DEFAULT_ENCODER, embed


def peer(train: list[rexgot.Question], test: list[rexgot.Question]) -> float:
    """The F1 of yes. A tag that no labelled row has is never selected."""
    known, unknown = (embed(DEFAULT_ENCODER, [each.dialogue for each in part]) for part in (train, test))
    chosen = np.zeros((len(test), len(test[0].options)), dtype=bool)
    for tag in range(chosen.shape[1]):
        if any(right := [tag in each.gold for each in train]):
            chosen[:, tag] = LogisticRegression(C=10, class_weight="balanced").fit(known, right).predict(unknown)
    outcomes = [
        Outcome(each.gold, np.flatnonzero(row).tolist(), len(row)) for each, row in zip(test, chosen, strict=True)
    ]
    return score(outcomes).micro_f1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--sizes", nargs="+", default=["20:3", "50:3", "200:1", "1039:1"])
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--lm", default="flan-t5-base")
    parser.add_argument("--figure", type=Path, metavar="FILE.svg")
    arguments = parser.parse_args()
    test = rexgot.load_data(arguments.test, limit=arguments.limit, labelled=True)
    print("| Labels | Compiled | Each draw | Sentence vectors alone | Failed |\n|---|---|---|---|---|")
    with dspy.context(lm=rexgot.load_lm(arguments.lm)):
        before = rexgot.evaluate(rexgot.ReXGoT(), test).summary
        curves = {"rexgot": [(0, before.micro_f1)], "sentence vectors alone": []}
        print(f"| 0 | {before.micro_f1:.1f} | | | {before.failed} |")
        for size, draws in (map(int, each.split(":")) for each in arguments.sizes):
            drawn = [rexgot.load_data(arguments.train, sample=size, seed=seed, labelled=True) for seed in range(draws)]
            programs = [
                rexgot.Compiler(trials=1, max_demos=0).compile(rexgot.ReXGoT(), trainset=each) for each in drawn
            ]
            runs = [rexgot.evaluate(program, test).summary for program in programs]
            ours, theirs = fmean(run.micro_f1 for run in runs), fmean(peer(each, test) for each in drawn)
            for curve, value in zip(curves.values(), (ours, theirs), strict=True):
                curve.append((size, value))
            each = ", ".join(f"{run.micro_f1:.1f}" for run in runs)
            print(f"| {size} | {ours:.1f} | {each} | {theirs:.1f} | {sum(run.failed for run in runs)} |", flush=True)
    if arguments.figure:
        chart = charts.points("", "labels", "F1 of yes", curves, joined=list(curves))
        sizes, axes = [size for size, _ in curves["rexgot"]], chart.figure.axes[0]
        axes.set_xscale("symlog", linthresh=20, linscale=0.4)
        axes.set_xticks(sizes, map(str, sizes))
        axes.set_xlim(left=-2)
        arguments.figure.write_bytes(chart.saved("svg"))


if __name__ == "__main__":
    main()
