"""Gold answers, written as numbers, letters, option texts or a mask. Raises `ValueError`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rexgot.data.cells import as_text, mark, unpacked
from rexgot.option import key_of, name_of
from rexgot.question import LETTERS, LONGEST_LIST

LOOKS_LIKE_A_MASK = "looks like a 0 or 1 for each option; if it is, pass --answers-as mask"
_NOT_APPLICABLE = re.compile(r"#?N ?/ ?A\.?|NA|NO")
_SEPARATOR = re.compile(r"[\s,;|/&+#()\[\]]+|\band\b")
_NO_OPTION = ("none", "none of the above", "none of them")


class Gold(NamedTuple):
    """The right options of a row.

    Attributes:
        numbered: The values are as the file wrote them, so they may count from 1.
        listed: They were a true list of integers, and not text.
    """

    values: list[int]
    numbered: bool = False
    listed: bool = False


def read_gold(written: Any, options: Sequence[str], form: str | None, ids: Sequence[str] = ()) -> Gold:
    """The answer in a cell. Without a `form`, it is refused if two forms would read it differently.

    Options that have `ids` of their own are named by those before anything else.
    """
    value = _without_wrapper(unpacked(written))
    entries = value if isinstance(value, list) else [value]
    if not entries:
        return Gold([])
    texts = _texts(entries)
    if form == "mask" or all(isinstance(entry, bool) for entry in entries):
        return _by_mask(_words(texts), len(options))
    if ids and form in (None, "texts"):
        named = _by_text(texts, ids)
        if named is not None:
            return Gold(named)
    listed = not isinstance(written, str) and _is_list_of_integers(value)
    if form is None:
        _refuse_lookalikes(texts, options)
        readings = _likely_readings(texts, options, ids, listed)
    else:
        readings = _readings(texts, options, [form])
    if not readings:
        return _no_option(texts, form)
    return _only_reading(readings, len(options), listed)


def _without_wrapper(value: Any) -> Any:
    """The list in an annotation tool's `{"choices": [...]}`, or the names with a yes in `{"Late": 1, "Lost": 0}`."""
    if not isinstance(value, Mapping):
        return value
    inner = list(value.values())
    if len(inner) == 1 and isinstance(inner[0], list):
        return inner[0]
    return [name for name, flag in value.items() if mark(flag)]


def _is_list_of_integers(value: Any) -> bool:
    return isinstance(value, list) and all(type(entry) is int for entry in value)


def _texts(entries: Sequence[Any]) -> list[str]:
    texts = [as_text(entry).strip() for entry in entries]
    if not all(texts):
        raise ValueError("the list has a blank entry; fill it in or remove it")
    return texts


def _words(texts: Sequence[str]) -> list[str]:
    return [word for text in texts for word in _SEPARATOR.split(text.rstrip(".")) if word]


def _refuse_lookalikes(texts: Sequence[str], options: Sequence[str]) -> None:
    """`N/A` would pass for two letters, and a mask for numbers."""
    if _NOT_APPLICABLE.fullmatch(texts[0].upper()) and _by_text(texts, options) is None:
        raise ValueError(f"{texts[0]!r} names no option; write none, leave it blank, or pass --answers-as letters")
    numbers = _by_number(_words(texts))
    if numbers and len(numbers) == len(options) > 2 and set(numbers) <= {0, 1}:
        raise ValueError(LOOKS_LIKE_A_MASK)


def _readings(texts: Sequence[str], options: Sequence[str], forms: Sequence[str]) -> dict[str, list[int]]:
    """What the answer means in each of the `forms` that can read it."""
    words = _words(texts)
    readings = {
        "texts": _by_text(texts, options) if "texts" in forms else None,
        "letters": _by_letter(words, len(options)) if "letters" in forms else None,
        "numbers": _by_number(words) if "numbers" in forms else None,
    }
    return {form: values for form, values in readings.items() if values is not None}


def _likely_readings(
    texts: Sequence[str], options: Sequence[str], ids: Sequence[str], listed: bool
) -> dict[str, list[int]]:
    """The readings that are left when those that can hardly be meant are dropped."""
    forms = ["letters"]
    if not listed:
        forms.append("texts")
    if not any(map(str.isdigit, ids)):
        forms.append("numbers")
    readings = _readings(texts, options, forms)
    if "texts" not in readings:
        return readings
    if "numbers" in readings and max(readings["numbers"]) > len(options):
        del readings["numbers"]
    if "letters" in readings:
        letters = readings["letters"]
        is_word = len(_words(texts)[0]) > 1 and len(options) <= LONGEST_LIST
        if is_word or max(letters) >= len(options) or set(letters) == set(readings["texts"]):
            del readings["letters"]
    return readings


def _no_option(texts: Sequence[str], form: str | None) -> Gold:
    """An answer that names no option must say so."""
    if " ".join(texts).casefold().rstrip(".") in _NO_OPTION:
        return Gold([])
    raise ValueError(f"{', '.join(texts)[:60]!r} names no option; give {form or 'letters, numbers or names'}")


def _only_reading(readings: Mapping[str, list[int]], option_count: int, listed: bool) -> Gold:
    if len(readings) > 1:
        raise ValueError(f"could be read as {' or as '.join(readings)}; pass --answers-as {' or '.join(readings)}")
    form, values = next(iter(readings.items()))
    if form == "letters" and max(values) >= option_count:
        raise ValueError(f"{LETTERS[max(values)]} is not an option; use A to {LETTERS[option_count - 1]}")
    return Gold(values, numbered=form == "numbers", listed=listed)


def _by_mask(words: Sequence[str], option_count: int) -> Gold:
    if len(words) != option_count:
        raise ValueError(f"a mask needs a 0 or 1 for each of the {option_count} options")
    return Gold([index for index, word in enumerate(words) if mark(word)])


def _by_number(words: Sequence[str]) -> list[int] | None:
    # `2.0` is not taken for 2: it is what some spreadsheets make of `2,0`.
    if words and all(re.fullmatch(r"-?[0-9]{1,9}", word) for word in words):
        return [int(word) for word in words]
    return None


def _by_letter(words: Sequence[str], option_count: int) -> list[int] | None:
    """`BC` is two options, unless the options run past Z."""
    if len(words) == 1 and option_count <= LONGEST_LIST:
        offered_letters = set(words[0]) & set(LETTERS[:option_count])
        if list(words[0]) == sorted(offered_letters):
            words = list(words[0])
    alphabet = LETTERS[: max(LONGEST_LIST, option_count)]
    if words and all(word.isascii() and word.upper() in alphabet for word in words):
        return [LETTERS.index(word.upper()) for word in words]
    return None


def _by_text(texts: Sequence[str], options: Sequence[str]) -> list[int] | None:
    """The options that the texts name or describe; None if anything else is in them."""
    spellings = [{key_of(name_of(option)), key_of(str(option))} for option in options]
    known = set().union(*spellings)
    # The longest first, since a name may hold a separator or another name.
    names = sorted(known, key=lambda name: (-len(name), name))
    pattern = re.compile(rf"({'|'.join(map(re.escape, names))})\.?(?:[\s,;|#/&]+(?:and\s+)?|$)")
    chosen: set[str] = set()
    for text in texts:
        key = key_of(text)
        if key not in known:
            # Line breaks part the names, and `key_of` would turn them into spaces.
            key = key_of(re.sub(r"\n(?=.)", "|", text))
        if pattern.sub("", key):
            return None
        chosen.update(pattern.findall(key))
    return [index for index, own in enumerate(spellings) if own & chosen]
