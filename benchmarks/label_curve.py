"""Accuracy against the number of labels that a plain `compile` is given.

python benchmarks/label_curve.py banking/dev.jsonl banking/test.jsonl --sizes 20:3 50:3 200:3

Each size is LABELS:DRAWS. Replies that are in the cache shorten the time.
"""

import argparse
from statistics import fmean

import dspy

import rexgot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--sizes", nargs="+", default=["20:3", "50:3", "200:3"])
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--lm", default="flan-t5-base")
    arguments = parser.parse_args()
    test = rexgot.load_data(arguments.test, sample=arguments.sample, seed=0, labelled=True)
    print("| Labels | F1 of yes | F1 | EM | Tokens | Each draw's F1 of yes | Its seconds | Failed |")
    with dspy.context(lm=rexgot.load_lm(arguments.lm)):
        for size, draws in [(0, 1), *(map(int, each.split(":")) for each in arguments.sizes)]:
            summaries, seconds = [], []
            for seed in range(draws):
                program = rexgot.ReXGoT()
                if size:
                    train = rexgot.load_data(arguments.train, sample=size, seed=seed, labelled=True)
                    program = rexgot.Compiler(seed=seed).compile(program, trainset=train)
                    seconds.append(f"{program.origin.report['seconds']:.0f}")
                summaries.append(rexgot.evaluate(program, test).summary)
            means = (f"{fmean(getattr(each, name) for each in summaries):.1f}" for name in ("micro_f1", "f1", "em"))
            tokens = f"{fmean(each.usage.tokens for each in summaries) / len(test):.0f}"
            own = ", ".join(f"{each.micro_f1:.1f}" for each in summaries)
            cells = [str(size), *means, tokens, own, ", ".join(seconds), str(sum(each.failed for each in summaries))]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
