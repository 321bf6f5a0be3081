"""The question in a row."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

from rexgot.data import cells
from rexgot.data.answers import Gold, read_gold
from rexgot.data.columns import checked_columns, tag_columns, with_nested
from rexgot.data.layout import Columns, Layout, Part, is_answer_column, mistyped, option_label
from rexgot.data.limits import check_row
from rexgot.data.messages import read_messages, without_speaker
from rexgot.data.numbering import to_indexes
from rexgot.data.options import options_in_cell, options_in_columns, without_letters
from rexgot.errors import InputError
from rexgot.question import LETTERS, Question

Row = tuple[str, Any]
"""Where a row stands, for messages, and its content. A row that could not be read is its `InputError`."""


class BlankRow(InputError):
    """A row of a sound file that has no dialogue."""

    def __init__(self, place: str, row: dict[str, Any], columns: Columns) -> None:
        super().__init__(f"{place}: dialogue is missing; fill it in")
        self.row, self.columns = row, columns


@contextmanager
def _reading(place: str, part: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {part}: {error}") from None


@dataclass(frozen=True)
class Draft:
    """A row's parts, before it is known whether the file's numbers count from 0 or 1."""

    place: str
    row: dict[str, Any]
    columns: Columns
    texts: dict[str, Any]
    messages: list[str | None]
    turn: int | None
    gold: Gold | None

    @classmethod
    def read(cls, place: str, row: Any, layout: Layout, with_answer: bool) -> Self:
        if isinstance(row, InputError):
            raise row
        if not isinstance(row, Mapping):
            raise InputError(f"{place}: expected an object with dialogue, target, question and options")
        check_row(place, row)
        row = with_nested({str(name): value for name, value in row.items()}, layout)
        columns = checked_columns(place, row, layout)
        values = {part: row[names[0]] for part, names in columns.items() if not cells.is_blank(row[names[0]])}
        with _reading(place, "dialogue"):
            messages = read_messages(values.get("dialogue"))
        if "dialogue" in columns and not any(messages):
            raise BlankRow(place, row, columns)
        with _reading(place, "options"):
            options, flags = _options(row, columns, values, layout)
        lists = {"dialogue": [turn for turn in messages if turn is not None], "options": without_letters(options)}
        texts = _completed(place, lists, row, columns, values, layout)
        turn, gold = _turn_number(texts["target"], texts["dialogue"]), None
        if with_answer:
            with _reading(place, "answer"):
                gold = _gold(row, columns, [texts["options"], options], flags, layout)
        else:
            columns.pop("answer", None)
        return cls(place, row, columns, texts, messages, turn, gold)

    @property
    def first_option_number(self) -> int | None:
        """0 or 1, if the options stand in columns that are numbered so."""
        return {"0": 0, "1": 1}.get(option_label(self.columns.get("options", [""])[0]) or "")

    @property
    def extra(self) -> dict[str, Any]:
        used = {name for names in self.columns.values() for name in names}
        return {name: value for name, value in self.row.items() if name not in used}

    def question(self, answer_base: int, turn_base: int) -> Question:
        fields = dict(self.texts)
        count, options = len(self.messages), fields["options"]
        if self.turn is not None:
            number = self.turn if self.turn >= 0 else count + self.turn + turn_base
            with _reading(self.place, "target"):
                (index,) = to_indexes([number], turn_base, count, "a turn", "--turn-base")
                if (turn := self.messages[index]) is None:
                    raise ValueError(f"message {self.turn} has no text; choose another, or see --turn-base")
            fields["target"] = without_speaker(turn)
        if self.gold:
            base = answer_base if self.gold.numbered else 0
            with _reading(self.place, "answer"):
                fields["answer"] = to_indexes(self.gold.values, base, len(options), "an option", "--answer-base")
        return Question.checked(self.place, **fields)


def _options(
    row: Mapping[str, Any], columns: Columns, values: Mapping[Part, Any], layout: Layout
) -> tuple[list[str], list[bool] | None]:
    """The options as they are written, and whether each is right, if they say so."""
    if len(columns.get("options", ())) > 1:
        return options_in_columns({name: row[name] for name in columns["options"]}), None
    if "options" in columns:
        return options_in_cell(values["options"]) if "options" in values else ([], None)
    tags = columns["answer"] if len(layout.columns.get("answer", ())) > 1 else []
    return layout.options or (layout.task.options if layout.task else tags), None


def _completed(
    place: str,
    texts: dict[str, Any],
    row: Mapping[str, Any],
    columns: Columns,
    values: Mapping[Part, Any],
    layout: Layout,
) -> dict[str, Any]:
    for part in ("target", "question", "id"):
        with _reading(place, part):
            texts[part] = cells.as_text(values.get(part)).strip()
    remembered = layout.task.question if layout.task and "question" not in columns else ""
    texts |= {"question": layout.question or texts["question"] or remembered, "id": texts["id"] or None}
    for needed in ("dialogue", "question", "options"):
        if not any(texts[needed] or ()):
            flag = {"question": " or --question", "options": " or --option"}.get(needed, "")
            name = mistyped(needed, row) or "NAME"
            fix = "fill it in" if needed in columns else f"add it, or pass --column {needed}={name}{flag}"
            raise InputError(f"{place}: {needed} is missing; {fix}")
    return texts


def _gold(
    row: Mapping[str, Any], columns: Columns, spellings: list[list[str]], flags: list[bool] | None, layout: Layout
) -> Gold | None:
    """From the answer's columns, the options' own flags or a column per option. Adds those last to `columns`."""
    options, names = spellings[0][: len(LETTERS)], columns.get("answer", [])
    per_option = len(names) > 1 and not all(map(is_answer_column, names))
    if not names and flags:
        return Gold([index for index, right in enumerate(flags) if right])
    if not names and (names := tag_columns(row, options, columns)):
        columns["answer"], per_option = names, True
    filled = [row[name] for name in names if not cells.is_blank(row[name])]
    if not filled:
        return Gold([]) if names and layout.blank_as_none else None
    if per_option:
        if len(names) != len(options):
            raise ValueError(f"has {len(names)} columns for {len(options)} options; name one for each, in their order")
        return Gold([index for index, name in enumerate(names) if cells.mark(row[name])])
    written = filled[0] if len(names) == 1 else [cells.as_text(each) for each in filled]
    with suppress(ValueError):
        # The answer may quote an option with the letter that was taken off it.
        if spellings[1] != spellings[0]:
            return read_gold(written, spellings[1], "texts")
    gold = read_gold(written, options, layout.answers_as)
    if len(names) > 1 and gold.numbered and set(gold.values) <= {0, 1} and len(filled) == len(options):
        raise ValueError("looks like a 0 or 1 for each option; if it is, pass --answers-as mask")
    return gold


def _turn_number(target: str, dialogue: list[str]) -> int | None:
    """A number that someone says is text."""
    if not re.fullmatch(r"-?[0-9]{1,5}(\.0)?", target) or target in map(without_speaker, dialogue):
        return None
    return int(float(target))
