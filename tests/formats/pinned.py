"""The questions that stored programs were pinned on, and a model whose scores show any change to a request."""

import random

import dspy

from rexgot import Option
from rexgot.question import digest
from tests.fakes import FakeEngine, fake_lm, question

TURNS = [f"{'AB'[number % 2]}: This is turn {number}." for number in range(7)]
QUESTIONS = [
    question("+-+-"),
    question("-+-++", dialogue=TURNS, target="This is turn 3."),
    question("+--", dialogue=TURNS, target="", question="What do they want?"),
    question("+-+-", 77, options=["an apt thing a", "an odd thing b", "an apt thing c", "an odd thing d"]),
    question("-+" * 8, 5),
]
TAGS = [
    Option("delivery", "an odd thing delivery"),
    Option("late", "an odd thing late", parent="delivery"),
    Option("lost", "an odd thing lost", parent="delivery"),
    Option("invoice", "an odd thing invoice"),
]


def tagged(count, start=0):
    """Messages that name their tags. A parent is right whenever one of its children is."""
    rows = []
    for number in range(start, start + count):
        named = [index for index in (1, 2, 3) if random.Random(f"{number} {index}").random() < 0.4]
        turn = f"A: Number {number}, about " + " ".join(TAGS[index].name for index in named)
        right = [0, *named] if {1, 2} & set(named) else named
        rows.append(question(number=number, dialogue=[turn], target="", options=TAGS, answer=right))
    return rows


def noisy(name="fake"):
    engine = FakeEngine(name=name)
    engine.read = lambda prompt, asked: [
        [random.Random(f"{prompt}|{prefix}|{label}").gauss(0, 2) for label in asked["labels"]]
        for prefix in asked["leads"]
    ]
    return engine


def behaviour(program, asked, model="fake"):
    with dspy.context(lm=fake_lm(engine := noisy(model))):
        result = program(**asked.inputs())
    probabilities = [round(each, 6) for each in result.probabilities]
    return {"answer": result.answer, "probabilities": probabilities, "prompts": digest(sorted(set(engine.prompts)))}
