"""`rexgot check`"""

from collections import Counter
from json import dumps
from typing import TYPE_CHECKING, Any

from typer import Exit

from rexgot.cli import options as flags
from rexgot.option import name_of

if TYPE_CHECKING:
    from rexgot.data.loading import Data

_SHOWN = 20


def check(data: flags.Data, *, json: flags.Json = False, reading: flags.Reading) -> None:
    """Validate and describe data. Loads no model."""
    from rexgot.cli import terminal
    from rexgot.cli.reading import open_data

    rows = open_data(data, reading, skip_invalid=True)
    facts = _facts(rows)
    if json:
        print(dumps(facts, indent=2))
    else:
        terminal.show(terminal.table(["", data], [row for name, fact in facts.items() for row in _rows(name, fact)]))
    for problem in rows.problems:
        terminal.say(f"error: {problem}")
    if rows.skipped > len(rows.problems):
        terminal.say(f"and {rows.skipped - len(rows.problems)} more invalid rows")
    if rows.skipped and not reading.skip_invalid:
        raise Exit(2)


def _facts(data: "Data") -> dict[str, Any]:
    """What the data holds, and how it was read."""
    from rexgot.question import LETTERS

    by_options = Counter[int]()
    by_right_options = Counter[int]()
    by_type = Counter[str]()
    by_gold = Counter[str]()
    speakers = Counter[str]()
    dialogues = set()
    distinct_questions = set()
    most_turns = 0
    with_a_target = 0
    unused: dict[str, None] = {}
    for item in data:
        question = item.question
        if not question:
            continue
        speakers.update(_speakers(question.dialogue))
        unused |= dict.fromkeys(item.extra)
        by_options[len(question.options)] += 1
        by_type[question.kind] += 1
        if question.answer is not None:
            by_right_options[len(question.answer)] += 1
            by_gold.update(question.names[index] for index in question.answer)
        if question.target:
            with_a_target += 1
        dialogues.add(question.dialogue_key)
        distinct_questions.add(question.key)
        most_turns = max(most_turns, len(question.dialogue))
    first, columns = next((item.question, item.columns) for item in data if item.question)
    shown = [f"({letter}) {_described(option)}" for letter, option in zip(LETTERS, first.options, strict=False)]
    return {
        "questions": len(data),
        "invalid_rows": data.skipped,
        "labelled": by_right_options.total(),
        "with_a_target": with_a_target,
        "repeated_questions": len(data) - len(distinct_questions),
        "dialogues": len(dialogues),
        "most_turns": most_turns,
        "turns_by_speaker": dict(speakers.most_common(_SHOWN)),
        "questions_by_gold": dict(by_gold.most_common(_SHOWN)),
        "questions_by_options": dict(sorted(by_options.items())),
        "questions_by_right_options": dict(sorted(by_right_options.items())),
        "questions_by_type": dict(by_type.most_common()),
        "columns": columns,
        "other_columns": list(unused),
        "first_question": first.question,
        "its_dialogue": first.dialogue[:_SHOWN],
        "its_options": shown,
        "its_target": first.target,
        "its_right_options": [shown[index] for index in first.answer or ()],
    }


def _speakers(dialogue: list[str]) -> list[str]:
    """Who says each turn."""
    from rexgot.data.messages import SPEAKER

    return [match[1] if match else "no speaker" for match in map(SPEAKER.match, dialogue)]


def _described(option: str) -> str:
    return f"{name_of(option)}: {option}" if getattr(option, "description", "") else name_of(option)


def _rows(name: str, fact: object) -> list[tuple[str, str]]:
    """A fact as rows of a table. The first question's turns and options get a row each."""
    title = "unused columns" if name == "other_columns" else name.replace("_", " ")
    lines = fact if name.startswith("its_") and isinstance(fact, list) and fact else [fact]
    return [(title if place == 0 else "", _text(line)) for place, line in enumerate(lines)]


def _text(fact: object) -> str:
    if isinstance(fact, dict):
        return "; ".join(f"{name}: {_text(value)}" for name, value in fact.items()) or "none"
    if isinstance(fact, list):
        return ", ".join(map(str, fact)) or "none"
    return str(fact)
