"""What data holds, and how it was read."""

from collections import Counter
from typing import Any

from rexgot.data.loading import Data
from rexgot.question import LETTERS

_TURNS_SHOWN = 20


def profile(data: Data) -> dict[str, Any]:
    options, right, kinds = Counter[int](), Counter[int](), Counter[str]()
    dialogues, keys, turns, targets = set(), set(), 0, 0
    unused: dict[str, None] = {}
    for item in data:
        question = item.question
        unused |= dict.fromkeys(item.extra)
        options[len(question.options)] += 1
        right.update([] if question.answer is None else [len(question.answer)])
        kinds[question.kind] += 1
        dialogues.add(question.dialogue_key)
        keys.add(question.key)
        turns, targets = max(turns, len(question.dialogue)), targets + bool(question.target)
    first = next(iter(data))
    return {
        "questions": len(data),
        "invalid_rows": data.skipped,
        "labelled": right.total(),
        "with_a_target": targets,
        "repeated_questions": len(data) - len(keys),
        "dialogues": len(dialogues),
        "most_turns": turns,
        "questions_by_options": dict(sorted(options.items())),
        "questions_by_right_options": dict(sorted(right.items())),
        "questions_by_type": dict(kinds.most_common()),
        "columns": first.columns,
        "other_columns": list(unused),
        "first_question": first.question.question,
        "its_dialogue": first.question.dialogue[:_TURNS_SHOWN],
        "its_options": [
            f"({letter}) {option}" for letter, option in zip(LETTERS, first.question.options, strict=False)
        ],
        "its_target": first.question.target,
        "its_right_options": [f"({LETTERS[i]}) {first.question.options[i]}" for i in first.question.answer or ()],
    }
