"""Which of a row's columns hold which parts of a question."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Literal

from rexgot.data.cells import at, plain_name, unpacked
from rexgot.errors import InputError

Part = Literal["dialogue", "target", "question", "options", "answer", "id", "speaker", "time"]
Columns = dict[Part, list[str]]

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
    "id": ("id", "dialogueid dialogid conversationid chatid"),
}
_OPTION_COLUMN = re.compile(r"(?:option|choice|opt|answer|candidate)([a-z]|\d{0,3})")
_ANSWER_COLUMN = re.compile(r"(answer|correct|correctanswer|gold|label|tag)\d{1,3}")


def option_label(name: str) -> str | None:
    """The `b` of `Option B` or `B`, or the `2` of `choice_2`."""
    plain = plain_name(name)
    match = re.fullmatch("([a-z])", plain) or _OPTION_COLUMN.fullmatch(plain)
    return match[1] if match and plain != "answer" else None


def answer_stem(name: str) -> str | None:
    """The `answer` of `Answer 2`."""
    return match[1] if (match := _ANSWER_COLUMN.fullmatch(plain_name(name))) else None


def named(part: Part, names: Iterable[str]) -> list[str]:
    """All the columns whose names could mean this part."""
    return [name for name in names if plain_name(name) in " ".join(_NAMES[part]).split()]


def surely(part: Part, name: str) -> bool:
    return plain_name(name) in _NAMES[part][0].split()


def resembling(wanted: Sequence[str], names: Iterable[str], likeness: float = 0.8) -> str | None:
    """A column that looks like a mistyped one of `wanted`."""
    return next((name for name in names if get_close_matches(plain_name(name), wanted, 1, likeness)), None)


def mistyped(part: Part, names: Iterable[str]) -> str | None:
    return resembling([*_NAMES[part][0].split(), *["label"] * (part == "answer")], names)


def unused(names: Iterable[str], columns: Columns) -> list[str]:
    used = {name for own in columns.values() for name in own}
    return [name for name in names if name not in used]


def find(names: Iterable[str], chosen: Columns, has_options: bool = False) -> Columns:
    """The columns among `names` that hold each part, given those that the user chose."""
    return dict(_find(tuple(names), tuple((part, tuple(wanted)) for part, wanted in chosen.items()), has_options))


@lru_cache(maxsize=64)
def _find(names: tuple[str, ...], chosen: tuple[tuple[Part, tuple[str, ...]], ...], has_options: bool) -> Columns:
    spelt: dict[str, list[str]] = {}
    for name in names:
        spelt.setdefault(plain_name(name), []).append(name)
    found: Columns = {part: [n for each in wanted for n in spelt.get(plain_name(each), ())] for part, wanted in chosen}
    for part, (sure, likely) in _NAMES.items():
        if part in found:
            continue
        free = unused(names, found)
        numbered = [name for name in free if answer_stem(name)]
        spread = _option_columns(unused(free, {"answer": numbered})) or ([] if has_options else _option_columns(free))
        candidates = [[name for each in sure.split() for name in spelt.get(each, ())], spread * (part == "options")]
        candidates += [*(spelt.get(each, []) for each in likely.split()), numbered * (part == "answer")]
        found[part] = own = next(filter(None, (unused(each, found) for each in candidates)), [])
        if part == "answer" and len(own) == 1:
            own += [name for name in numbered if answer_stem(name) == plain_name(own[0]).removesuffix("s")]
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


def with_nested(row: Mapping[Any, Any], chosen: Columns) -> dict[str, Any]:
    """The row, with each nested field that is asked for under its dotted name, such as `question.stem`."""
    flat = {str(name): value for name, value in row.items()}
    for name in [name for name in flat if surely("question", name) and isinstance(flat[name], Mapping)]:
        flat |= {f"{name}.{key}": value for key, value in flat.pop(name).items()}
    plain = set(map(plain_name, flat))
    for name in (name for names in chosen.values() for name in names if plain_name(name) not in plain):
        if plain_name(name.partition(".")[0]) in plain:
            flat[name] = at(row, name)
    return flat


def checked_columns(place: str, row: Mapping[str, Any], chosen: Columns, has_options: bool) -> Columns:
    """Refuses columns that could be misread."""
    columns = find(row, chosen, has_options)
    for part in _NAMES:
        names = columns.get(part, [])
        if len(names) < len(chosen.get(part, ())):
            wanted, here = " or ".join(chosen[part]), ", ".join(row)[:200]
            raise InputError(f"{place}: {part}: there is no column {wanted}; use one of {here}")
        spread = names and {"options": option_label(names[-1]), "answer": answer_stem(names[-1])}.get(part)
        if len(names) > len(chosen.get(part, [part])) and spread in (None, "s"):
            raise InputError(f"{place}: two fields both give the {part}; pass --column {part}={names[0]} or remove one")
    free, options = tuple(unused(row, columns)), tuple(columns.get("options", ()))
    if options[1:] and "options" not in chosen and not has_options and (problem := _missing_option(options, free)):
        raise InputError(f"{place}: {problem}; correct the header, or pass --column options=NAME for each option")
    if "dialogue" in columns and "dialogue" not in chosen and (rivals := named("dialogue", free)):
        name, rival = columns["dialogue"][0], rivals[0]
        has_turns = [isinstance(unpacked(row[each]), list) or "\n" in str(row[each]).strip() for each in (name, rival)]
        if not (plain_name(name).startswith("dialog") or has_turns == [True, False]):
            raise InputError(f"{place}: {name} and {rival} could both be the dialogue; pass --column dialogue=NAME")
    return columns


@lru_cache(maxsize=64)
def _missing_option(options: tuple[str, ...], free: tuple[str, ...]) -> str | None:
    """An option that is dropped would give its letter to the next."""
    labels = [option_label(name) or "" for name in options]
    places = [int(label) if label.isdigit() else ord(label) - ord("a") for label in labels if label]
    stem = plain_name(options[-1]).removesuffix(labels[-1])
    for name in free if stem else ():
        if re.search(r"([\W_].|\d|[a-z][A-Z])\s*$", name) and resembling([stem + plain_name(name)[-1:]], [name]):
            return f"the column {name!r} looks like an option"
    skipped = not stem and chr(ord(labels[-1]) + 2) in map(plain_name, free)
    if skipped or (len(places) == len(labels) and places != list(range(min(places[0], 1), places[-1] + 1))):
        return f"the option columns {', '.join(options)[:120]} skip one"
    return None
