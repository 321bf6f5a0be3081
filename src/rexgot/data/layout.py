"""Which of a file's columns hold which parts of a question."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator

Part = Literal["dialogue", "target", "question", "options", "answer", "id"]
Columns = dict[Part, list[str]]

# For each part, the names that surely mean it, then those that do only if none of the first is there.
_NAMES: dict[Part, tuple[str, str]] = {
    "dialogue": (
        "dialogue dialog conversation",
        "dialogues conversations messages transcript chat turns utterances context text",
    ),
    "target": ("target targetutterance", "targetturn targettext targetindex utterance turn"),
    "question": ("question", "questiontext query prompt"),
    "options": ("options choices", "answeroptions answerchoices candidates alternatives"),
    "answer": (
        "answer correctanswers correctanswer",
        "answers gold goldanswer goldanswers correct correctoptions answerkey labels label",
    ),
    "id": ("id", "dialogueid dialogid conversationid chatid"),
}
_OPTION_COLUMN = re.compile(r"(?:option|choice|opt|answer|candidate)([a-z]|\d{0,3})")


class Layout(BaseModel):
    """What a file cannot say about itself.

    Attributes:
        columns: The column of each part whose name is not a usual one. `options` may list several.
        question: Asked of every row, in place of its own.
        options: Offered for every row, in place of its own.
        answers_as: How gold answers are written, where they could be read in two ways.
        answer_base: The number of the first option.
        turn_base: The number of the first turn, where the target is a number.
        sheet: The sheet of a workbook. Default: the first that has a dialogue column.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: Columns = {}
    question: str | None = None
    options: list[str] | None = None
    answers_as: Literal["numbers", "letters", "texts", "mask"] | None = None
    answer_base: Literal[0, 1] | None = None
    turn_base: Literal[0, 1] | None = None
    sheet: str | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _as_lists(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        for part, names in columns.items():
            if part not in _NAMES:
                raise ValueError(f"{part!r} is no part of a question; use one of {', '.join(_NAMES)}")
            if part != "options" and isinstance(names, list) and len(names) != 1:
                raise ValueError(f"{part} takes one column")
        return {part: [names] if isinstance(names, str) else names for part, names in columns.items()}

    def find(self, names: Sequence[str]) -> Columns:
        """The columns among `names` that hold each part. More than one for a part is a clash, except for options."""
        chosen = tuple((part, tuple(wanted)) for part, wanted in self.columns.items())
        found = dict(_find(tuple(names), chosen))
        if self.question:
            found.pop("question", None)
        if self.options:
            found.pop("options", None)
        return found


def plain_name(name: str) -> str:
    """A name without case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def option_label(name: str) -> str | None:
    """The `b` of `Option B` or `B`, or the `2` of `choice_2`."""
    plain = plain_name(name)
    if re.fullmatch("[a-z]", plain):
        return plain
    match = _OPTION_COLUMN.fullmatch(plain)
    return match[1] if match and plain != "answer" else None


@lru_cache(maxsize=64)
def _find(names: tuple[str, ...], chosen: tuple[tuple[Part, tuple[str, ...]], ...]) -> Columns:
    found: Columns = {
        part: [name for each in wanted for name in names if plain_name(name) == plain_name(each)]
        for part, wanted in chosen
    }
    free = [name for name in names if not any(name in taken for taken in found.values())]
    for part, (sure, likely) in _NAMES.items():
        if part not in found:
            candidates = [[name for name in free if plain_name(name) in sure.split()]]
            if part == "options":
                candidates.append(_option_columns(free))
            candidates += [[name for name in free if plain_name(name) == each] for each in likely.split()]
            found[part] = next(filter(None, candidates), [])
    return {part: columns for part, columns in found.items() if columns}


def _option_columns(names: Sequence[str]) -> list[str]:
    labels = {name: label for name in names if (label := option_label(name)) is not None}
    lettered = len(set(labels.values()) & {"r", "s"}) == 2
    # `answers` is a plural, unless the options really run that far.
    named = [name for name, label in labels.items() if len(plain_name(name)) > 1 and (label != "s" or lettered)]
    if len(named) > 1:
        return sorted(named, key=lambda name: (len(labels[name]), labels[name]))
    bare = sorted((name for name in labels if len(plain_name(name)) == 1), key=plain_name)
    run = [name for place, name in enumerate(bare) if labels[name] == chr(ord("a") + place)]
    return run if len(run) > 1 else []
