"""Which of a file's columns hold which parts of a question."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator

from rexgot.question import Task

Part = Literal["dialogue", "target", "question", "options", "answer", "id"]
Columns = dict[Part, list[str]]

CONVERSATION_IDS = ("dialogueid", "dialogid", "conversationid", "chatid", "threadid", "sessionid", "ticketid")
# For each part, the names that surely mean it, then those that do only if none of the first is there.
_NAMES: dict[Part, tuple[str, str]] = {
    "dialogue": (
        "dialogue dialog conversation",
        "dialogues conversations messages transcript chat turns utterances context text message content utterance",
    ),
    "target": ("target targetutterance", "targetturn targettext targetindex utterance turn"),
    "question": ("question", "questiontext questionstem query prompt"),
    "options": ("options choices", "answeroptions answerchoices questionchoices candidates alternatives"),
    "answer": (
        "answer correctanswers correctanswer",
        "answers gold goldanswer goldanswers correct correctoptions answerkey labels label tags tag",
    ),
    "id": ("id", " ".join(CONVERSATION_IDS[:4])),
}
_OPTION_COLUMN = re.compile(r"(?:option|choice|opt|answer|candidate)([a-z]|\d{0,3})")
_ANSWER_COLUMN = re.compile(r"(?:answer|correct|correctanswer|gold|label|tag)\d{1,3}")
_LIKENESS = 0.8


class Layout(BaseModel):
    """What a file cannot say about itself.

    Attributes:
        columns: The column of each part whose name is not a usual one. `options` may list several, and so may
            `answer`, which then has a yes or no for each option.
        question: Asked of every row, in place of its own.
        options: Offered for every row, in place of its own.
        answers_as: How gold answers are written, where they could be read in two ways.
        answer_base: The number of the first option.
        turn_base: The number of the first turn, where the target is a number.
        sheet: The sheet of a workbook. Default: the first that has a dialogue column.
        encoding: That of a text file. Default: UTF-8, UTF-16 or Windows-1252, whichever fits.
        rows: Whether a row is a whole question, or one turn of a dialogue, where that could be either.
        blank_as_none: Whether a blank answer means that no option is right, and not that the row is unlabelled.
        task: A program's question and options, for a file that has no such columns.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: Columns = {}
    question: str | None = None
    options: list[str] | None = None
    answers_as: Literal["numbers", "letters", "texts", "mask"] | None = None
    answer_base: Literal[0, 1] | None = None
    turn_base: Literal[0, 1] | None = None
    sheet: str | None = None
    encoding: str | None = None
    rows: Literal["questions", "turns"] | None = None
    blank_as_none: bool = False
    task: Task | None = None

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{encoding!r} is unknown; use a name such as utf-8, cp1251 or shift_jis") from None
        return encoding

    @field_validator("columns", mode="before")
    @classmethod
    def _as_lists(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        for part, names in columns.items():
            if part not in _NAMES:
                raise ValueError(f"{part!r} is no part of a question; use one of {', '.join(_NAMES)}")
            if part not in ("options", "answer") and isinstance(names, list) and len(names) != 1:
                raise ValueError(f"{part} takes one column")
        return {part: [names] if isinstance(names, str) else names for part, names in columns.items()}

    def find(self, names: Sequence[str]) -> Columns:
        """The columns among `names` that hold each part. Only options and answers may spread over several."""
        chosen = tuple((part, tuple(wanted)) for part, wanted in self.columns.items())
        found = dict(_find(tuple(names), chosen, bool(self.options)))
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


def is_answer_column(name: str) -> bool:
    """Whether it is one of `Answer 1`, `Answer 2` and so on."""
    return bool(_ANSWER_COLUMN.fullmatch(plain_name(name)))


def named(part: Part, names: Iterable[str]) -> list[str]:
    """All the columns whose names could mean this part."""
    return [name for name in names if plain_name(name) in " ".join(_NAMES[part]).split()]


def resembling(wanted: Sequence[str], names: Iterable[str]) -> str | None:
    """A column that looks like a mistyped one of `wanted`."""
    return next((name for name in names if get_close_matches(plain_name(name), wanted, 1, _LIKENESS)), None)


def mistyped(part: Part, names: Iterable[str]) -> str | None:
    return resembling([*_NAMES[part][0].split(), *["label"] * (part == "answer")], names)


@lru_cache(maxsize=64)
def _find(names: tuple[str, ...], chosen: tuple[tuple[Part, tuple[str, ...]], ...], has_options: bool) -> Columns:
    found: Columns = {
        part: [name for each in wanted for name in names if plain_name(name) == plain_name(each)]
        for part, wanted in chosen
    }
    for part, (sure, likely) in _NAMES.items():
        free = [name for name in names if not any(name in taken for taken in found.values())]
        if part not in found:
            candidates = [[name for name in free if plain_name(name) in sure.split()]]
            if part == "options":
                others = _option_columns([name for name in free if not is_answer_column(name)])
                candidates.append(others or ([] if has_options else _option_columns(free)))
            candidates += [[name for name in free if plain_name(name) == each] for each in likely.split()]
            if part == "answer":
                candidates.append([name for name in free if is_answer_column(name)])
            found[part] = next(filter(None, candidates), [])
    return {part: columns for part, columns in found.items() if columns}


def _option_columns(names: Sequence[str]) -> list[str]:
    labels = {name: label for name in names if (label := option_label(name)) is not None}
    lettered = len(set(labels.values()) & {"r", "s"}) == 2
    # `answers` is a plural, unless the options really run that far.
    long = [name for name, label in labels.items() if len(plain_name(name)) > 1 and (label != "s" or lettered)]
    if len(long) > 1:
        return sorted(long, key=lambda name: (len(labels[name]), labels[name]))
    bare = sorted((name for name in labels if len(plain_name(name)) == 1), key=plain_name)
    run = [name for place, name in enumerate(bare) if labels[name] == chr(ord("a") + place)]
    return run if len(run) > 1 else []
