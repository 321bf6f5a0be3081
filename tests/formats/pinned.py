"""The questions that stored programs were pinned on, and a model whose scores show any change to a request."""

import random

import dspy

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
