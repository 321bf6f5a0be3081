"""The question type that every layer shares."""

import hashlib
import json
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    StrictInt,
    ValidationError,
    WrapValidator,
    field_validator,
    model_validator,
)

from rexgot.errors import InputError, describe_invalid
from rexgot.html_mail import as_shown
from rexgot.option import Option, key_of, name_of

MAX_OPTIONS = 200
# A model is shown no list that single letters cannot name.
LONGEST_LIST = 26
# As a spreadsheet names its columns: A to Z, then AA, AB and so on.
LETTERS = tuple(first + last for first in ("", *string.ascii_uppercase) for last in string.ascii_uppercase)[
    :MAX_OPTIONS
]
INPUT_FIELDS = ("dialogue", "target", "question", "options")
MAX_TURNS = 10_000

_QUESTION_TYPES = {
    "cause": "cause",
    "prerequisite": "prerequisite",
    "motivation": "motivation",
    "subsequent event": "subsequent event",
    "emotional reaction": "reaction",
}


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank; give it some text")
    return text


def mended(text: str) -> str:
    """The text with the replacement character for half of a surrogate pair, which is what a cut emoji leaves."""
    if text.isascii() or not re.search("[\ud800-\udfff]", text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def composed(text: str) -> str:
    """The mended text with each accent joined to its letter, so that what looks the same is the same."""
    return unicodedata.normalize("NFC", mended(text))


Text = Annotated[str, AfterValidator(composed)]
Turn = Annotated[Text, AfterValidator(as_shown)]
FilledText = Annotated[Text, AfterValidator(_not_blank)]


class _NamedOption(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: FilledText
    description: Text = ""
    parent: FilledText | None = None
    fallback: bool | None = None


def _stored_option(option: str) -> str | dict[str, Any]:
    if not isinstance(option, Option):
        return option
    stored: dict[str, Any] = {"name": option.name, "description": option.description}
    if option.parent:
        stored["parent"] = option.parent
    if option.fallback is not None:
        stored["fallback"] = option.fallback
    return stored


def _checked_option(given: Any, as_text: Callable[[Any], str]) -> str:
    stored = _stored_option(given)
    return Option(**dict(_NamedOption.model_validate(stored))) if isinstance(stored, dict) else as_text(stored)


OptionText = Annotated[FilledText, WrapValidator(_checked_option), PlainSerializer(_stored_option)]
"""A plain string, or an `Option`, which is stored as its name and description."""


def digest(value: Any) -> str:
    """A short, stable hash of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Question(BaseModel):
    """A select-all-that-apply question about a dialogue.

    Attributes:
        target: The utterance that the question is about; empty if it is about the whole dialogue.
        answer: Indexes of the right options, from 0; None if unlabelled.
        id: Names the dialogue, so several questions may share it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    dialogue: list[Turn] = Field(min_length=1, max_length=MAX_TURNS)
    target: Turn = ""
    question: FilledText
    options: list[OptionText] = Field(min_length=1, max_length=MAX_OPTIONS)
    answer: list[StrictInt] | None = None
    id: Text | None = None

    @field_validator("answer")
    @classmethod
    def _as_set(cls, answer: list[int] | None) -> list[int] | None:
        return None if answer is None else sorted(set(answer))

    @model_validator(mode="after")
    def _answer_in_range(self) -> Self:
        last = len(self.options) - 1
        for index in self.answer or []:
            if not 0 <= index <= last:
                raise ValueError(f"answer: {index} is not an option; count from 0 to {last}")
        return self

    @classmethod
    def checked(cls, place: str, /, **fields: Any) -> Self:
        """Build a question, or raise an `InputError` that names `place`."""
        try:
            return cls(**fields)
        except ValidationError as error:
            raise InputError(f"{place}: {describe_invalid(error)}") from None

    @property
    def gold(self) -> list[int]:
        if self.answer is None:
            raise InputError(f"the question {self.question!r} has no gold answer; add one, or use `rexgot predict`")
        return self.answer

    @property
    def names(self) -> list[str]:
        return [name_of(option) for option in self.options]

    @property
    def kind(self) -> str:
        """The CICERO question type that the wording names, or `other`."""
        lowered = self.question.lower()
        return next((kind for phrase, kind in _QUESTION_TYPES.items() if phrase in lowered), "other")

    @property
    def key(self) -> str:
        """Equal for questions that are the same in every field."""
        return digest(self.model_dump())

    @property
    def dialogue_key(self) -> str:
        """Equal for questions about the same text, whatever their ids."""
        return digest([" ".join(turn.lower().split()) for turn in self.dialogue])

    @property
    def group(self) -> str:
        """The dialogue's id, or else the key of its text."""
        return self.id or self.dialogue_key

    def inputs(self) -> dict[str, Any]:
        """The keyword arguments of a program."""
        return {name: getattr(self, name) for name in INPUT_FIELDS}


class Task(BaseModel):
    """One question and one list of options, to be asked of many dialogues."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    question: FilledText
    options: list[OptionText] = Field(min_length=1, max_length=MAX_OPTIONS)

    @classmethod
    def of(cls, questions: Sequence[Question]) -> Self | None:
        options = shared_options(questions)
        same = options and len({each.question for each in questions}) == 1
        return cls(question=questions[0].question, options=options) if same else None


def shared_options(questions: Sequence[Question]) -> list[str]:
    """The list of tags that the questions share, by name; empty if their options vary, or one is repeated.

    A question may lack some, if it was not judged for them. The longest and latest list sets the order.
    """
    tags: dict[str, str] = {}
    lists = dict.fromkeys(tuple(zip(each.names, each.options, strict=True)) for each in reversed(questions))
    for own in sorted(lists, key=len, reverse=True):
        keys = {key_of(option): option for _, option in own}
        tags |= {key: option for key, option in keys.items() if key not in tags}
        if len(keys) < len(own) or len(tags) > 2 * max(map(len, lists)):
            return []
    key_sets = [{key_of(option) for _, option in own} for own in lists]
    return list(tags.values()) if len(questions) > 1 and _are_alike(key_sets) else []


def are_tags(questions: Sequence[Question]) -> bool:
    """Whether the questions share one list of options, or over a third of their options recur in other dialogues."""
    uses = {(key_of(option), question.dialogue_key) for question in questions for option in question.options}
    dialogues_per_option = Counter(key for key, _ in uses).values()
    recurring = sum(count for count in dialogues_per_option if count > 1)
    return 3 * recurring > len(uses) or bool(shared_options(questions))


def _are_alike(lists: Sequence[set[str]]) -> bool:
    """Questions with their own options overlap by chance at most. Most tags are in every list, or in the longest."""
    in_all = set.intersection(*lists)
    longest = max(lists, key=len)
    return 2 * len(in_all) > min(map(len, lists)) or all(2 * len(own & longest) > len(own) for own in lists)


def dialogue_numbers(questions: Sequence[Question]) -> list[int]:
    """Numbers the dialogues as they first appear. Questions that share an id or a text are about the same one."""
    owners: dict[str, str] = {}

    def root(key: str) -> str:
        while owners.setdefault(key, key) != key:
            owners[key] = key = owners[owners[key]]
        return key

    for question in questions:
        owners[root(question.group)] = root(question.dialogue_key)
    numbers: dict[str, int] = {}
    return [numbers.setdefault(root(question.group), len(numbers)) for question in questions]


def asked_question(dialogue: Sequence[str], question: str, options: Sequence[str], target: str) -> Question:
    """A program's arguments, checked."""
    if isinstance(dialogue, str) or isinstance(options, str):
        raise InputError("dialogue and options must be lists of strings")
    return Question.checked("question", dialogue=dialogue, target=target, question=question, options=options)


def as_questions(rows: Iterable[Any]) -> Iterator[Question]:
    """Questions from `Question`s, or from `dspy.Example`s with the same fields."""
    for number, row in enumerate(rows, start=1):
        if isinstance(row, Question):
            yield row
        else:
            fields = {name: value for name, value in row.items() if name in Question.model_fields}
            yield Question.checked(f"example {number}", **fields)


def fingerprint(questions: Iterable[Question]) -> str:
    """A hash of the questions, their labels and their order."""
    return digest([question.key for question in questions])
