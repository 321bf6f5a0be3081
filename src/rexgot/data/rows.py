"""The question in a row."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from rexgot.data import cells
from rexgot.data.answers import Gold, read_gold
from rexgot.data.layout import Columns, Layout, Part, option_label
from rexgot.data.limits import check_row
from rexgot.data.numbering import to_indexes
from rexgot.errors import InputError
from rexgot.question import LETTERS, Question

Row = tuple[str, Any]
"""Where a row stands, for messages, and its content. A row that could not be read is its `InputError`."""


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
    turn: int | None
    gold: Gold | None

    @classmethod
    def read(cls, place: str, row: Any, layout: Layout, with_answer: bool) -> Self:
        if isinstance(row, InputError):
            raise row
        if not isinstance(row, Mapping):
            raise InputError(f"{place}: expected an object with dialogue, target, question and options")
        check_row(place, row)
        row = {str(name): value for name, value in row.items()}
        columns = _checked_columns(place, row, layout)
        if not with_answer:
            columns.pop("answer", None)
        values = {part: row[names[0]] for part, names in columns.items() if not cells.is_blank(row[names[0]])}
        texts = _texts(place, row, columns, values, layout)
        turn, gold = _turn_number(texts["target"], texts["dialogue"]), None
        if "answer" in values:
            with _reading(place, "answer"):
                gold = read_gold(values["answer"], texts["options"][: len(LETTERS)], layout.answers_as)
        return cls(place, row, columns, texts, turn, gold)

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
        dialogue, options = fields["dialogue"], fields["options"]
        if self.turn is not None:
            number = self.turn if self.turn >= 0 else len(dialogue) + self.turn + turn_base
            with _reading(self.place, "target"):
                (index,) = to_indexes([number], turn_base, len(dialogue), "a turn", "--turn-base")
            fields["target"] = cells.without_speaker(dialogue[index])
        if self.gold:
            base = answer_base if self.gold.numbered else 0
            with _reading(self.place, "answer"):
                fields["answer"] = to_indexes(self.gold.values, base, len(options), "an option", "--answer-base")
        return Question.checked(self.place, **fields)


def _checked_columns(place: str, row: Mapping[str, Any], layout: Layout) -> Columns:
    columns = layout.find(list(row))
    for part, wanted in layout.columns.items():
        replaced = part in ("question", "options") and getattr(layout, part)
        if not replaced and len(columns.get(part, ())) < len(wanted):
            raise InputError(f"{place}: {part}: there is no column {' or '.join(wanted)}; use one of {_names(row)}")
    for part, names in columns.items():
        spread = part == "options" and (part in layout.columns or option_label(names[0]) not in (None, "s"))
        if len(names) > 1 and not spread:
            raise InputError(f"{place}: two fields both give the {part}; pass --column {part}={names[0]} or remove one")
    return columns


def _texts(
    place: str, row: Mapping[str, Any], columns: Columns, values: Mapping[Part, Any], layout: Layout
) -> dict[str, Any]:
    with _reading(place, "dialogue"):
        texts: dict[str, Any] = {"dialogue": cells.turns(values.get("dialogue"))}
    for part in ("target", "question", "id"):
        with _reading(place, part):
            texts[part] = cells.as_text(values.get(part)).strip()
    with _reading(place, "options"):
        if len(columns.get("options", ())) > 1:
            texts["options"] = cells.options_in_columns({name: row[name] for name in columns["options"]})
        else:
            texts["options"] = cells.options_in_cell(values["options"]) if "options" in values else layout.options
    texts |= {"question": layout.question or texts["question"], "id": texts["id"] or None}
    for needed in ("dialogue", "question", "options"):
        if not any(texts[needed] or ()):
            flag = {"question": " or --question", "options": " or --option"}.get(needed, "")
            fix = "fill it in" if needed in columns else f"add it, or pass --column {needed}=NAME{flag}"
            raise InputError(f"{place}: {needed} is missing; {fix}")
    return texts


def _turn_number(target: str, dialogue: list[str]) -> int | None:
    """A number that someone says is text."""
    if not re.fullmatch(r"-?[0-9]{1,5}(\.0)?", target) or target in map(cells.without_speaker, dialogue):
        return None
    return int(float(target))


def _names(row: Mapping[str, Any]) -> str:
    return ", ".join(row)[:200]
