"""Splitting questions so that no dialogue is on both sides."""

import random
from collections.abc import Sequence

from rexgot.errors import InputError
from rexgot.question import Question


def by_dialogue(questions: Sequence[Question]) -> list[list[Question]]:
    """Questions that share an id or a text belong together."""
    groups: dict[str, list[Question]] = {}
    owners: dict[str, str] = {}

    def root(key: str) -> str:
        while owners.setdefault(key, key) != key:
            key = owners[key]
        return key

    for question in questions:
        owners[root(question.dialogue_key)] = root(question.group)
    for question in questions:
        groups.setdefault(root(question.group), []).append(question)
    return list(groups.values())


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
