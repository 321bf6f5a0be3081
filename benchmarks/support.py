"""How often the first supporting turn of a rightly selected tag is one that the data assigns to that tag.

python benchmarks/support.py services/test.jsonl --limit 200

It counts dialogues in which some turns belong to another service.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

import dspy

import rexgot
from rexgot.inference.records import answer_all


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--lm", default="flan-t5-base")
    arguments = parser.parse_args()
    questions = rexgot.load_data(arguments.data, limit=arguments.limit)
    assigned = [json.loads(line)["Support"] for line in arguments.data.read_text().splitlines()]
    mixed = [
        (index, each)
        for index, each in enumerate(questions)
        if any(0 < len(turns) < len(each.dialogue) for turns in assigned[index])
    ]
    hits, chances, failed = [], [], 0
    with dspy.context(lm=rexgot.load_lm(arguments.lm)):
        for record in answer_all(rexgot.ReXGoT(), mixed, explain=True):
            question, turns = questions[record.index], assigned[record.index]
            failed += record.answer is None
            for option in set(record.answer or ()) & set(question.gold):
                hits.append(any(first.turn in turns[option] for first in record.graph.support[option][:1]))
                chances.append(len(turns[option]) / len(question.dialogue))
    print(
        f"{fmean(hits):.1%} of {len(hits)} tags in {len(mixed)} dialogues; chance {fmean(chances):.1%}; {failed} failed"
    )


if __name__ == "__main__":
    main()
