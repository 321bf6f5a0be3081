"""How the time of one question grows with its dialogue, and with its list of options.

python benchmarks/length.py meetings.test.jsonl

Each row asks the file's longest dialogues, cut to a number of words, with the file's own options repeated to a count.
"""

import argparse
import resource
from itertools import accumulate, cycle, islice

import dspy

import rexgot

SHAPES = [(400, 8), (4000, 8), (400, 20), (400, 200)]


def shaped(question: rexgot.Question, words: int, options: list[str]) -> rexgot.Question:
    """A shorter dialogue is gone through again, with numbered turns, so that no window is read twice."""
    turns = (f"{turn} ({number})" for number, turn in enumerate(cycle(question.dialogue)))
    dialogue = next(each for each in accumulate([turn] for turn in turns) if len(" ".join(each).split()) >= words)
    return rexgot.Question(dialogue=dialogue, question=question.question, options=options, answer=[])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--lm", default="flan-t5-base")
    parser.add_argument("--questions", type=int, default=6)
    arguments = parser.parse_args()
    every = rexgot.load_data(arguments.data)
    longest = sorted(every, key=lambda each: -len(" ".join(each.dialogue)))[: arguments.questions]
    options = list(dict.fromkeys(option for each in every for option in each.options))
    print("| Words | Options | Seconds a question | Peak GB so far | Failed |\n|---|---|---|---|---|")
    with dspy.context(lm=rexgot.load_lm(arguments.lm, cache=False)):
        rexgot.evaluate(rexgot.ReXGoT(), [shaped(every[0], 100, options[:4])])
        for words, count in SHAPES:
            listed = [f"{option} ({number})" for number, option in enumerate(islice(cycle(options), count))]
            summary = rexgot.evaluate(rexgot.ReXGoT(), [shaped(each, words, listed) for each in longest]).summary
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            cells = f"{summary.seconds / len(longest):.2f} | {peak:.2f} | {summary.failed}"
            print(f"| {words} | {count} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
