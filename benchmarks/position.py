"""Whether an answer depends on the order of the options, or on where the deciding turn stands.

python benchmarks/position.py test-a.jsonl banking/test.jsonl --limit 100
"""

import argparse
from itertools import cycle, islice

import dspy

import rexgot

TURNS = 200
SMALL_TALK = [
    "Agent: Thanks for waiting, I am still here.",
    "Customer: No problem, take your time.",
    "Agent: How is the weather where you are?",
    "Customer: Quite mild for the time of year.",
    "Agent: The system is a little slow today.",
    "Customer: Mine is too, it must be Monday.",
]
DECIDING = {
    "A delivery is late.": "Customer: My parcel should have come last week and it is still not here.",
    "A product is broken.": "Customer: The lamp that you sent me is cracked and will not switch on.",
    "The customer cannot log in.": "Customer: The site rejects my password and I am locked out of my account.",
    "The customer wants a refund.": "Customer: I want my money back for that order.",
}


def answers(questions: list[rexgot.Question]) -> list[set[int]]:
    records = rexgot.evaluate(rexgot.ReXGoT(), questions).records
    if errors := [record.error for record in records if record.error]:
        raise SystemExit(f"{len(errors)} questions failed; the first: {errors[0]}")
    return [set(record.answer) for record in records]


def changed_by_reversal(questions: list[rexgot.Question]) -> int:
    backwards = answers([each.model_copy(update={"options": each.options[::-1]}) for each in questions])
    return sum(
        own != {len(question.options) - 1 - index for index in other}
        for question, own, other in zip(questions, answers(questions), backwards, strict=True)
    )


def buried(tag: int, place: int) -> rexgot.Question:
    turns = list(islice(cycle(SMALL_TALK), TURNS))
    turns[place] = list(DECIDING.values())[tag]
    return rexgot.Question(dialogue=turns, question="Why did the customer write?", options=list(DECIDING), answer=[tag])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--lm", default="flan-t5-base")
    arguments = parser.parse_args()
    with dspy.context(lm=rexgot.load_lm(arguments.lm)):
        for file in arguments.data:
            questions = rexgot.load_data(file, limit=arguments.limit, labelled=True)
            print(f"{file}: reversal changes {changed_by_reversal(questions)} of {len(questions)} answers", flush=True)
        for place in (0, TURNS // 2, TURNS - 1):
            found = list(enumerate(answers([buried(tag, place) for tag in range(len(DECIDING))])))
            selected, alone = sum(tag in own for tag, own in found), sum(own == {tag} for tag, own in found)
            print(f"Turn {place + 1}: the tag is selected in {selected} of {len(found)}, and alone in {alone}")


if __name__ == "__main__":
    main()
