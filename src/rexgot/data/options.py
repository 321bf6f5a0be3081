"""Options, from the shapes in which a row may hold them. Raises `ValueError`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rexgot.data.cells import as_text, fields_of, first_of, mark, unpacked
from rexgot.data.layout import option_label, plain_name
from rexgot.question import LETTERS

_FLAG_KEYS = ("correct", "iscorrect", "gold", "right", "answer", "label", "labels")
_TRUTHS = {"0", "1", "True", "False"}


def options_in_cell(value: Any) -> tuple[list[str], list[bool] | None]:
    """The options, and whether each is right, if the cell says that too."""
    value = unpacked(value)
    if (
        isinstance(value, Mapping)
        and (texts := first_of(fields_of(value), ("text", "choices")))
        and isinstance(texts, list)
    ):
        return [as_text(each) for each in texts], _flags(first_of(fields_of(value), _FLAG_KEYS), len(texts))
    if isinstance(value, Mapping):
        given = {str(key): each for key, each in value.items() if each is not None}
        if (
            any(len(plain_name(key)) > 1 and not option_label(key) for key in given)
            and set(map(str, given.values())) <= _TRUTHS
        ):
            return list(given), [mark(each) for each in given.values()]
        value = [given[key] for key in sorted(given, key=lambda key: (len(key), key))]
    if isinstance(value, list):
        flags = [first_of(fields_of(each), _FLAG_KEYS) for each in value if isinstance(each, Mapping)]
        texts = [as_text(each.get("text", each) if isinstance(each, Mapping) else each) for each in value]
        return texts, _flags(flags, len(texts))
    for separator in "\n|;":
        if len(parts := [part.strip() for part in as_text(value).split(separator) if part.strip()]) > 1:
            return parts, None
    raise ValueError("cannot tell the options apart; put each on its own line or in its own column, or use |")


def _flags(values: Any, options: int) -> list[bool] | None:
    """Labels such as A and B, or 0 and 1 in that order, only name the options."""
    if not isinstance(values, list) or len(values) != options or not set(map(str, values)) <= _TRUTHS:
        return None
    return None if list(map(str, values)) == list(map(str, range(options))) else [mark(each) for each in values]


def without_letters(options: Sequence[str]) -> list[str]:
    """Takes `(A) `, `B. ` or `3) ` off the options, if each has its own."""
    for names in (LETTERS, range(1, len(options) + 1), range(len(options))):
        found = [
            re.match(rf"\s*[(\[]?{name}[)\].]\s+(?=\S)", text, re.I) for name, text in zip(names, options, strict=False)
        ]
        if len(found) == len(options) > 1 and all(found):
            return [match.string[match.end() :] for match in found if match]
    return list(options)


def options_in_columns(cells: Mapping[str, Any]) -> list[str]:
    options = [as_text(value).strip() for value in cells.values()]
    while options and not options[-1]:
        options.pop()
    if "" in options:
        raise ValueError(f"{list(cells)[options.index('')]} is blank but a later option is not; close the gap")
    return options
