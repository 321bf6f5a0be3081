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
    from rexgot.data.messages import SPEAKER
    from rexgot.question import LETTERS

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


def _rows(name: str, fact: object) -> list[tuple[str, str]]:
    """The first question's turns and options get a line each."""
    title = "unused columns" if name == "other_columns" else name.replace("_", " ")
    lines = fact if name.startswith("its_") and isinstance(fact, list) and fact else [fact]
    return [(title * (place == 0), _text(line)) for place, line in enumerate(lines)]


def _text(fact: object) -> str:
    if isinstance(fact, dict):
        return "; ".join(f"{name}: {_text(value)}" for name, value in fact.items()) or "none"
    return ", ".join(map(str, fact)) or "none" if isinstance(fact, list) else str(fact)
