"""Options, from the shapes in which a row may hold them. Raises `ValueError`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from rexgot.data.cells import as_text, fields_of, first_of, is_mark, mark, plain_name, unpacked
from rexgot.data.columns import option_label
from rexgot.option import Option
from rexgot.question import LETTERS, MAX_OPTIONS

_FLAG_KEYS = ("correct", "iscorrect", "gold", "right", "answer", "label", "labels")
_TRUTHS = {"0", "1", "0.0", "1.0", "True", "False"}


class Offered(NamedTuple):
    """A row's own options, with their other spellings and whether each is right, if the row says so."""

    options: list[str]
    ids: list[str] = []
    flags: list[bool] | None = None


def read_options(values: Mapping[str, Any], chosen: bool) -> Offered:
    """From one cell, or from a column each."""
    texts, ids, flags = _in_cell(*values.values()) if len(values) == 1 else Offered(_in_columns(values, chosen))
    if len(texts) > MAX_OPTIONS:
        raise ValueError(f"there are too many; give at most {MAX_OPTIONS}")
    for names in (LETTERS, range(1, len(texts) + 1), range(len(texts))):
        marks = (rf"\s*[(\[]?{name}[)\].]\s+(\S.*)" for name in names)
        found = [re.fullmatch(each, text, re.I | re.S) for each, text in zip(marks, texts, strict=False)]
        # An answer may still quote an option with the letter that is taken off here.
        if len(found) > 1 and all(found) and not isinstance(texts[0], Option):
            return Offered([match[1] for match in found if match], ids or texts, flags)
    return Offered(texts, ids, flags)


def _in_cell(written: Any) -> Offered:
    value, flags, ids = unpacked(written), None, []
    if isinstance(value, Mapping):
        fields, given = fields_of(value), {str(key): each for key, each in value.items() if each is not None}
        named = any(len(plain_name(key)) > 1 and not option_label(key) and not key.isdigit() for key in given)
        if isinstance(texts := first_of(fields, ("text", "choices")), list):
            value, flags = texts, first_of(fields, _FLAG_KEYS)
        elif named and all(isinstance(each, int | float) or str(each) in _TRUTHS for each in given.values()):
            return Offered(list(given), flags=[mark(each) for each in list(given.values())[: MAX_OPTIONS + 1]])
        else:
            ids = sorted(given, key=lambda key: (len(key), key))
            value = [given[key] for key in ids]
    elif not isinstance(value, list):
        text = as_text(value).strip()
        if text and not (separator := next((each for each in "\n|;" if each in text.strip(each)), "")):
            raise ValueError("cannot tell the options apart; put each on its own line or in its own column, or use |")
        value = [part.strip() for part in text.rstrip(f"{separator} ").split(separator)] if text else []
        value = [part for part in value if part or separator != "\n"]
    value = value[: MAX_OPTIONS + 1]
    objects = [fields_of(each) for each in value if isinstance(each, Mapping)]
    flags = flags or [first_of(each, _FLAG_KEYS) for each in objects]
    ids = ids or [as_text(first_of(each, ("id", "key", "value"))) for each in objects]
    # Labels such as A and B, or 0 and 1 in that order, only name the options.
    truths = list(map(str, flags)) if isinstance(flags, list) and len(flags) == len(value) else []
    flagged = set(truths) <= _TRUTHS and truths != [str(place) for place in range(len(truths))]
    return Offered(list(map(_option, value)), ids if all(ids) else [], list(map(mark, truths)) if flagged else None)


def _option(value: Any) -> str:
    fields = fields_of(value) if isinstance(value, Mapping) else {"text": value}
    if "name" not in fields or "text" in fields:
        return value if isinstance(value, Option) else as_text(fields.get("text", value))
    return Option(as_text(fields["name"]), as_text(fields.get("description")), as_text(fields.get("parent")) or None)


def _in_columns(values: Mapping[str, Any], chosen: bool) -> list[str]:
    options = [as_text(value).strip() for value in values.values()]
    repeated = all(map(is_mark, options)) and len(set(filter(None, options))) < len(list(filter(None, options)))
    if (repeated or set(options) <= {"0", "1", "x", "X", ""}) and any(options) and not chosen:
        raise ValueError(f"{', '.join(values)[:60]} hold flags; pass --option, and --column answer=NAME for each")
    while options and not options[-1]:
        options.pop()
    if "" in options:
        raise ValueError(f"{list(values)[options.index('')]} is blank but a later option is not; close the gap")
    return options
