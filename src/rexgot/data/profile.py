"""What data holds, and how it was read."""

from collections import Counter
from typing import Any

from rexgot.data.loading import Data
from rexgot.data.messages import SPEAKER
from rexgot.option import name_of
from rexgot.question import LETTERS

_SHOWN = 20


def profile(data: Data) -> dict[str, Any]:
    options, right, kinds = Counter[int](), Counter[int](), Counter[str]()
    speakers, gold = Counter[str](), Counter[str]()
    dialogues, keys, turns, targets = set(), set(), 0, 0
    unused: dict[str, None] = {}
    for item in data:
        if not (question := item.question):
            continue
        speakers.update(match[1] if (match := SPEAKER.match(turn)) else "no speaker" for turn in question.dialogue)
        gold.update(question.names[index] for index in question.answer or ())
        unused |= dict.fromkeys(item.extra)
        options[len(question.options)] += 1
        right.update([] if question.answer is None else [len(question.answer)])
        kinds[question.kind] += 1
        dialogues.add(question.dialogue_key)
        keys.add(question.key)
        turns, targets = max(turns, len(question.dialogue)), targets + bool(question.target)
    first, columns = next((item.question, item.columns) for item in data if item.question)
    shown = [f"({letter}) {_described(option)}" for letter, option in zip(LETTERS, first.options, strict=False)]
    return {
        "questions": len(data),
        "invalid_rows": data.skipped,
        "labelled": right.total(),
        "with_a_target": targets,
        "repeated_questions": len(data) - len(keys),
        "dialogues": len(dialogues),
        "most_turns": turns,
        "turns_by_speaker": dict(speakers.most_common(_SHOWN)),
        "questions_by_gold": dict(gold.most_common(_SHOWN)),
        "questions_by_options": dict(sorted(options.items())),
        "questions_by_right_options": dict(sorted(right.items())),
        "questions_by_type": dict(kinds.most_common()),
        "columns": columns,
        "other_columns": list(unused),
        "first_question": first.question,
        "its_dialogue": first.dialogue[:_SHOWN],
        "its_options": shown,
        "its_target": first.target,
        "its_right_options": [shown[index] for index in first.answer or ()],
    }


def _described(option: str) -> str:
    return f"{name_of(option)}: {option}" if getattr(option, "description", "") else name_of(option)
