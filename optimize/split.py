"""Splitting questions so that no dialogue is on both sides."""

import random
from collections.abc import Sequence

from rexgot.errors import InputError
from rexgot.question import Question, dialogue_numbers


def by_dialogue(questions: Sequence[Question]) -> list[list[Question]]:
    groups: dict[int, list[Question]] = {}
    for number, question in zip(dialogue_numbers(questions), questions, strict=True):
        groups.setdefault(number, []).append(question)
    return list(groups.values())


def folds(questions: Sequence[Question], count: int, seed: int) -> list[int]:
    """Each question's fold, for cross-validation."""
    numbers = dialogue_numbers(questions)
    places = random.Random(seed).sample(range(max(numbers) + 1), max(numbers) + 1)
    return [places[number] % count for number in numbers]


def split(questions: Sequence[Question], share: float, seed: int) -> tuple[list[Question], list[Question]]:
    """About `share` of the questions, and the rest. Neither part is empty."""
    dialogues = by_dialogue(questions)
    if len(dialogues) < 2:
        raise InputError("tuning needs labelled questions about at least 3 different dialogues; add more")
    random.Random(seed).shuffle(dialogues)
    taken = list(dialogues.pop())
    while len(dialogues) > 2 and len(taken) < share * len(questions):
        taken += dialogues.pop()
    return taken, [question for dialogue in dialogues for question in dialogue]
