"""Gold answers, written as numbers, letters, option texts or a mask. Raises `ValueError`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rexgot.data.cells import as_text, mark, unpacked
from rexgot.question import LETTERS, LONGEST_LIST

_NO_OPTION = ("none", "none of the above", "none of them")


class Gold(NamedTuple):
    """With `numbered`, the values still count from the file's own base. `listed` means a true list of integers.

    With `maskable`, they could also be a 0 or 1 for each of two options, which the rest of the file must decide.
    """

    values: list[int]
    numbered: bool = False
    listed: bool = False
    maskable: bool = False


def read_gold(written: Any, options: Sequence[str], form: str | None) -> Gold:
    value = unpacked(written)
    if isinstance(value, Mapping):
        value = _named_in(value)
    items = value if isinstance(value, list) else [value]
    if not items:
        return Gold([])
    if all(isinstance(item, bool) for item in items):
        form = "mask"
    listed = not isinstance(written, str) and isinstance(value, list) and all(type(item) is int for item in items)
    texts = [as_text(item).strip() for item in items]
    if not all(texts):
        raise ValueError("the list has a blank entry; fill it in or remove it")
    words = [word for text in texts for word in re.split(r"[\s,;|/&+#()\[\]]+|\band\b", text.rstrip(".")) if word]
    numbers = _numbers(words)
    if form == "mask":
        return _mask(words, len(options))
    if form is None and numbers and len(numbers) == len(options) > 2 and set(numbers) <= {0, 1}:
        raise ValueError("looks like a 0 or 1 for each option; if it is, pass --answers-as mask")
    readings = {
        "texts": None if listed and form is None else _by_text(texts, options),
        "letters": _by_letter(words, len(options)),
        "numbers": numbers,
    }
    found = {name: values for name, values in readings.items() if values is not None and form in (None, name)}
    if "texts" in found and "numbers" in found and max(found["numbers"]) > len(options):
        del found["numbers"]
    if "texts" in found and "letters" in found and _letters_yield(found["letters"], found["texts"], len(options)):
        del found["letters"]
    if "texts" in found and len(words[0] if words else "") > 1 and len(options) <= LONGEST_LIST:
        found.pop("letters", None)
    if len(found) > 1:
        raise ValueError(f"could be read as {' or as '.join(found)}; pass --answers-as {' or '.join(found)}")
    if not found:
        if " ".join(texts).casefold().rstrip(".") in _NO_OPTION:
            return Gold([])
        raise ValueError(
            f"{', '.join(texts)[:60]!r} names no option; give {form or 'letters, numbers or option texts'}"
        )
    ((name, values),) = found.items()
    if name == "letters" and max(values) >= len(options):
        raise ValueError(f"{LETTERS[max(values)]} is not an option; use A to {LETTERS[len(options) - 1]}")
    return Gold(
        values, name == "numbers", listed, name == "numbers" and len(values) == len(options) == 2 >= max(values) + 1
    )


def _named_in(value: Mapping[Any, Any]) -> list[Any]:
    """An annotation tool's `{"choices": [...]}`, or a yes or no by option."""
    if len(value) == 1 and isinstance(inner := next(iter(value.values())), list):
        return inner
    return [name for name, each in value.items() if mark(each)] if len(value) > 1 else [value]


def _letters_yield(by_letter: list[int], by_text: list[int], options: int) -> bool:
    return max(by_letter) >= options or set(by_letter) == set(by_text)


def _numbers(words: Sequence[str]) -> list[int] | None:
    # `2.0` is not taken for 2: it is what some spreadsheets make of `2,0`.
    return [int(word) for word in words] if words and all(re.fullmatch(r"-?[0-9]{1,9}", w) for w in words) else None


def _by_letter(words: Sequence[str], options: int) -> list[int] | None:
    """`BC` is two options, unless they run past Z."""
    if len(words) == 1 and options <= LONGEST_LIST and list(words[0]) == sorted(set(words[0]) & set(LETTERS[:options])):
        words = list(words[0])
    if not words or not all(word.isascii() and word.upper() in LETTERS[: max(LONGEST_LIST, options)] for word in words):
        return None
    return [LETTERS.index(word.upper()) for word in words]


def _mask(words: Sequence[str], options: int) -> Gold:
    if len(words) != options or not {word.lower() for word in words} <= {"0", "1", "true", "false"}:
        raise ValueError(f"a mask needs a 0 or 1 for each of the {options} options")
    return Gold([index for index, word in enumerate(words) if word.lower() in ("1", "true")])


def _by_text(texts: Sequence[str], options: Sequence[str]) -> list[int] | None:
    known = [_comparable(option) for option in options]
    chosen: set[str] = set()
    for text in texts:
        splits = ([text], *(text.split(separator) for separator in "\n|;,"))
        named = ({_comparable(part) for part in parts if part.strip()} for parts in splits)
        match = next((parts for parts in named if parts and parts <= set(known)), None)
        if (match := match or _longest_first(_comparable(text), known)) is None:
            return None
        chosen |= match
    return [index for index, option in enumerate(known) if option in chosen]


def _longest_first(text: str, options: Sequence[str]) -> set[str] | None:
    """Options that are joined by a separator which some of them hold themselves, or by `#`."""
    names = "|".join(map(re.escape, sorted(filter(None, options), key=len, reverse=True)))
    pattern = re.compile(rf"({names})\.?(?:\s*[,;|#/]\s*|$)")
    return set(pattern.findall(text)) if names and not pattern.sub("", text) else None


def _comparable(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".")
