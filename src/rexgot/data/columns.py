"""Which of a row's columns hold which parts of a question."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal, NamedTuple

from rexgot.data.cells import plain_name

Part = Literal["dialogue", "target", "question", "options", "answer", "id", "speaker", "time"]
Columns = dict[Part, list[str]]


class _Names(NamedTuple):
    """The plain names that surely mean a part, and those that do only if none of the first is there."""

    sure: list[str]
    likely: list[str]

    @classmethod
    def of(cls, sure: str, likely: str) -> "_Names":
        return cls(sure.split(), likely.split())


_NAMES: dict[Part, _Names] = {
    "dialogue": _Names.of(
        "dialogue dialog conversation",
        "dialogues conversations messages transcript chat turns utterances context text message content utterance",
    ),
    "target": _Names.of("target targetutterance", "targetturn targettext targetindex utterance turn"),
    "question": _Names.of("question", "questiontext questionstem query prompt"),
    "options": _Names.of("options choices", "answeroptions answerchoices questionchoices candidates alternatives"),
    "answer": _Names.of(
        "answer correctanswers correctanswer",
        "answers gold goldanswer goldanswers correct correctoptions answerkey labels label tags tag",
    ),
    "id": _Names.of("id", "dialogueid dialogid conversationid chatid"),
}
NAMED_PARTS = tuple(_NAMES)
_OPTION_COLUMN = re.compile(r"(?:option|choice|opt|answer|candidate)([a-z]|\d{0,3})")
_ANSWER_COLUMN = re.compile(r"(answer|correct|correctanswer|gold|label|tag)\d{1,3}")


def option_label(name: str) -> str | None:
    """The `b` of `Option B` or `B`, or the `2` of `choice_2`."""
    plain = plain_name(name)
    match = re.fullmatch("([a-z])", plain) or _OPTION_COLUMN.fullmatch(plain)
    return match[1] if match and plain != "answer" else None


def answer_stem(name: str) -> str | None:
    """The `answer` of `Answer 2`."""
    match = _ANSWER_COLUMN.fullmatch(plain_name(name))
    return match[1] if match else None


def named(part: Part, names: Iterable[str]) -> list[str]:
    """All the columns whose names could mean this part."""
    usual = _NAMES[part].sure + _NAMES[part].likely
    return [name for name in names if plain_name(name) in usual]


def surely(part: Part, name: str) -> bool:
    """Whether a column of this name can only mean this part."""
    return plain_name(name) in _NAMES[part].sure


def resembling(wanted: Sequence[str], names: Iterable[str], likeness: float = 0.8) -> str | None:
    """A column that looks like a mistyped one of `wanted`."""
    for name in names:
        if get_close_matches(plain_name(name), wanted, n=1, cutoff=likeness):
            return name
    return None


def mistyped(part: Part, names: Iterable[str]) -> str | None:
    """A column whose name looks like a mistyped one of this part."""
    wanted = list(_NAMES[part].sure)
    if part == "answer":
        wanted.append("label")
    return resembling(wanted, names)


def unused(names: Iterable[str], columns: Columns) -> list[str]:
    used = {name for own in columns.values() for name in own}
    return [name for name in names if name not in used]


def carried_over(names: Sequence[str]) -> Sequence[str]:
    """The columns of the user's own table in a review sheet, which has them between `confidence` and `row`."""
    if "confidence" not in names or "row" not in names:
        return []
    return names[names.index("confidence") + 1 : names.index("row")]


def find(names: Iterable[str], chosen: Columns, has_options: bool = False) -> Columns:
    """The columns among `names` that hold each part, given those that the user chose."""
    # Every row asks, mostly with the same names, so the search is cached and needs hashable arguments.
    hashable = tuple((part, tuple(wanted)) for part, wanted in chosen.items())
    return dict(_find(tuple(names), hashable, has_options))


@lru_cache(maxsize=64)
def _find(names: tuple[str, ...], chosen: tuple[tuple[Part, tuple[str, ...]], ...], has_options: bool) -> Columns:
    found: Columns = {part: _called(wanted, names) for part, wanted in chosen}
    for part in _NAMES:
        if part not in found:
            found[part] = _usual_columns(part, unused(names, found), has_options)
    return {part: columns for part, columns in found.items() if columns}


def _called(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """The columns that have one of the wanted names in any spelling, in the order of `wanted`."""
    return [name for plain in map(plain_name, wanted) for name in names if plain_name(name) == plain]


def _usual_columns(part: Part, free: Sequence[str], has_options: bool) -> list[str]:
    """Those with a sure name, or else a series of option columns, or else those with the first likely name."""
    columns = _called(_NAMES[part].sure, free)
    if not columns and part == "options":
        columns = _option_series(free, has_options)
    for likely in _NAMES[part].likely:
        if not columns:
            columns = _called([likely], free)
    return _with_numbered_answers(columns, free) if part == "answer" else columns


def _with_numbered_answers(columns: list[str], free: Sequence[str]) -> list[str]:
    """`Answer 1` and `Answer 2` stand in for an answer column, or continue one that is called `Answer`."""
    numbered = [name for name in free if answer_stem(name)]
    columns = columns or numbered
    if len(columns) != 1:
        return columns
    stem = plain_name(columns[0]).removesuffix("s")
    return columns + [name for name in numbered if answer_stem(name) == stem]


def _option_series(free: Sequence[str], has_options: bool) -> list[str]:
    """`Answer 1` and `Answer 2` are the options only if nothing else gives any."""
    series = _labelled_columns([name for name in free if not answer_stem(name)])
    if series or has_options:
        return series
    return _labelled_columns(free)


def _labelled_columns(names: Sequence[str]) -> list[str]:
    """Two or more such as `Option A`, or else such as `A`, in the order of their labels."""
    labels = {}
    for name in names:
        label = option_label(name)
        if label is not None:
            labels[name] = label
    # `answers` is a plural, unless the options really run that far.
    if "r" not in labels.values():
        labels = {name: label for name, label in labels.items() if label != "s" or plain_name(name) == "s"}
    worded = [name for name in labels if len(plain_name(name)) > 1]
    if len(worded) > 1:
        return sorted(worded, key=lambda name: (len(labels[name]), labels[name]))
    return _bare_letters(labels)


def _bare_letters(names: Iterable[str]) -> list[str]:
    """Two or more columns that are called `A`, `B` and so on."""
    letters = sorted((name for name in names if len(plain_name(name)) == 1), key=plain_name)
    run = [name for place, name in enumerate(letters) if plain_name(name) == chr(ord("a") + place)]
    return run if len(run) > 1 else []
