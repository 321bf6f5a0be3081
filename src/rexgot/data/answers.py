"""Gold answers, written as numbers, letters, option texts or a mask. Raises `ValueError`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rexgot.data.cells import as_text, mark, unpacked
from rexgot.option import key_of, name_of
from rexgot.question import LETTERS, LONGEST_LIST


class Gold(NamedTuple):
    """With `numbered`, the values still count from the file's own base. `listed` means a true list of integers."""

    values: list[int]
    numbered: bool = False
    listed: bool = False


def read_gold(written: Any, options: Sequence[str], form: str | None, ids: Sequence[str] = ()) -> Gold:
    """Options that have `ids` of their own are named by those before anything else."""
    value = unpacked(written)
    if isinstance(value, Mapping):
        # An annotation tool's `{"choices": [...]}`, or a yes or no by option.
        inner = next(iter(value.values())) if len(value) == 1 else None
        value = inner if isinstance(inner, list) else [name for name, each in value.items() if mark(each)]
    items = value if isinstance(value, list) else [value]
    if not items:
        return Gold([])
    if all(isinstance(item, bool) for item in items):
        form = "mask"
    listed = not isinstance(written, str) and isinstance(value, list) and all(type(item) is int for item in items)
    texts = [as_text(item).strip() for item in items]
    if not all(texts):
        raise ValueError("the list has a blank entry; fill it in or remove it")
    if ids and form in (None, "texts") and (named := _by_text(texts, ids)) is not None:
        return Gold(named)
    if form is None and re.fullmatch(r"#?N ?/ ?A\.?|NA|NO", texts[0].upper()) and _by_text(texts, options) is None:
        raise ValueError(f"{texts[0]!r} names no option; write none, leave it blank, or pass --answers-as letters")
    words = [word for text in texts for word in re.split(r"[\s,;|/&+#()\[\]]+|\band\b", text.rstrip(".")) if word]
    # `2.0` is not taken for 2: it is what some spreadsheets make of `2,0`.
    numbers = list(map(int, words)) if words and all(re.fullmatch(r"-?[0-9]{1,9}", word) for word in words) else None
    if form == "mask":
        if len(words) != len(options):
            raise ValueError(f"a mask needs a 0 or 1 for each of the {len(options)} options")
        return Gold([index for index, word in enumerate(words) if mark(word)])
    if form is None and numbers and len(numbers) == len(options) > 2 and set(numbers) <= {0, 1}:
        raise ValueError("looks like a 0 or 1 for each option; if it is, pass --answers-as mask")
    readings = {
        "texts": None if listed and form is None else _by_text(texts, options),
        "letters": _by_letter(words, len(options)),
        "numbers": None if form is None and any(map(str.isdigit, ids)) else numbers,
    }
    found = {name: values for name, values in readings.items() if values is not None and form in (None, name)}
    if "texts" in found and "numbers" in found and max(found["numbers"]) > len(options):
        del found["numbers"]
    if "texts" in found and (letters := found.get("letters")):
        is_word = len(words[0]) > 1 and len(options) <= LONGEST_LIST
        if is_word or max(letters) >= len(options) or set(letters) == set(found["texts"]):
            del found["letters"]
    if len(found) > 1:
        raise ValueError(f"could be read as {' or as '.join(found)}; pass --answers-as {' or '.join(found)}")
    if not found:
        if " ".join(texts).casefold().rstrip(".") in ("none", "none of the above", "none of them"):
            return Gold([])
        raise ValueError(f"{', '.join(texts)[:60]!r} names no option; give {form or 'letters, numbers or names'}")
    ((name, values),) = found.items()
    if name == "letters" and max(values) >= len(options):
        raise ValueError(f"{LETTERS[max(values)]} is not an option; use A to {LETTERS[len(options) - 1]}")
    return Gold(values, name == "numbers", listed)


def _by_letter(words: Sequence[str], options: int) -> list[int] | None:
    """`BC` is two options, unless they run past Z."""
    if len(words) == 1 and options <= LONGEST_LIST and list(words[0]) == sorted(set(words[0]) & set(LETTERS[:options])):
        words = list(words[0])
    if not words or not all(word.isascii() and word.upper() in LETTERS[: max(LONGEST_LIST, options)] for word in words):
        return None
    return [LETTERS.index(word.upper()) for word in words]


def _by_text(texts: Sequence[str], options: Sequence[str]) -> list[int] | None:
    """Names or descriptions, the longest first, since one may hold a separator or another name."""
    spellings = [{key_of(name_of(option)), key_of(str(option))} for option in options]
    known = {name for own in spellings for name in own}
    names = "|".join(map(re.escape, sorted(known, key=lambda name: (-len(name), name))))
    pattern = re.compile(rf"({names})\.?(?:[\s,;|#/&]+(?:and\s+)?|$)")
    keys = [key_of(re.sub(r"\n(?=.)", "|", text) if key_of(text) not in known else text) for text in texts]
    if any(pattern.sub("", key) for key in keys):
        return None
    chosen = {name for key in keys for name in pattern.findall(key)}
    return [index for index, own in enumerate(spellings) if own & chosen]
