"""Check the turns that explanations name, and the reasons that Flan-T5 writes.

python benchmarks/reasons.py supporting services/test.jsonl
python benchmarks/reasons.py removal test-a.jsonl
python benchmarks/reasons.py written test-a.jsonl --out reasons.jsonl
"""

import argparse
import json
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import dspy

import rexgot

REASONS_TO_JUDGE = 100


def supporting(questions: Sequence[rexgot.Question], data: Path) -> None:
    """How often the named turn of a rightly selected tag is one that the data assigns to it, under `Support`."""
    rows = map(json.loads, data.read_text(encoding="utf-8").splitlines())
    assigned = {row["ID"]: row["Support"] for row in rows}
    run = rexgot.evaluate(rexgot.ReXGoT(), questions, explain=True)
    hits, chances = [], []
    for question, record in zip(questions, run.records, strict=True):
        for option in set(record.answer or ()) & set(question.gold):
            turns = assigned[question.id][option]
            hits.append(record.graph.named_turns[option] in turns)
            chances.append(len(turns) / len(question.dialogue))
    print(f"{fmean(hits):.1%} of {len(hits)} tags; chance {fmean(chances):.1%}; {run.summary.failed} failed")


def removal(questions: Sequence[rexgot.Question]) -> None:
    """How often the whole program's score moves more without the named turn than without a random other one."""
    program = rexgot.ReXGoT()
    run = rexgot.evaluate(program, questions, explain=True)
    rng = random.Random(0)
    trials = []
    for question, record in zip(questions, run.records, strict=True):
        named_turns = record.graph.named_turns if record.graph and len(question.dialogue) > 1 else []
        shuffled = rng.sample(range(len(question.dialogue)), len(question.dialogue))
        for option, turn in enumerate(named_turns):
            if turn is not None:
                other = next(each for each in shuffled if each != turn)
                pair = [without(question, turn), without(question, other)]
                trials.append((option, record.graph.scores[option], pair))
    reread = iter(rexgot.evaluate(program, [each for *_, pair in trials for each in pair]).records)
    wins = []
    for option, score, _ in trials:
        named, other_turn = (abs(next(reread).graph.scores[option] - score) for _ in range(2))
        wins.append(named > other_turn)
    options = sum(len(question.options) for question in questions)
    print(f"{fmean(wins):.1%} of the {len(wins)} options that name a turn, of {options}; {run.summary.failed} failed")


def without(question: rexgot.Question, turn: int) -> rexgot.Question:
    return question.model_copy(update={"dialogue": question.dialogue[:turn] + question.dialogue[turn + 1 :]})


def written(questions: Sequence[rexgot.Question], out: Path | None) -> None:
    """Written against scored reasoning, and the share of step II's verdicts that have a reason."""
    runs = {name: rexgot.evaluate(rexgot.ReXGoT(reasoning=name), questions) for name in ("scored", "written")}
    for name, run in runs.items():
        print(f"{name}: F1 {run.summary.f1:.1f}, EM {run.summary.em:.1f}, {run.summary.failed} failed")
    verdicts = []
    for question, record in zip(questions, runs["written"].records, strict=True):
        steps = record.graph.paths[0].steps if record.graph else []
        for step in (step for step in steps if step.name == "analyse"):
            asked = question.model_dump(include={"dialogue", "target", "question"})
            pairs = zip(question.options, step.nodes, strict=True)
            verdicts += [asked | {"option": text, "right": node.right, "reason": node.reason} for text, node in pairs]
    reasons = [verdict for verdict in verdicts if verdict["reason"]]
    print(f"{len(reasons) / len(verdicts):.1%} of {len(verdicts)} options have a reason")
    if out:
        drawn = random.Random(0).sample(reasons, min(REASONS_TO_JUDGE, len(reasons)))
        out.write_text("".join(json.dumps(each) + "\n" for each in drawn), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("check", choices=["supporting", "removal", "written"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, default=100)
    parser.add_argument("--lm", default="flan-t5-base")
    parser.add_argument("--out", type=Path, help="where to write some reasons, drawn at random, to be judged")
    arguments = parser.parse_args()
    questions = rexgot.load_data(arguments.data, sample=arguments.sample, seed=0, labelled=True)
    with dspy.context(lm=rexgot.load_lm(arguments.lm)):
        if arguments.check == "supporting":
            supporting(questions, arguments.data)
        elif arguments.check == "removal":
            removal(questions)
        else:
            written(questions, arguments.out)


if __name__ == "__main__":
    main()
