"""Options, from the shapes in which a row may hold them. Raises `ValueError`."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from rexgot.data.cells import as_text, fields_of, first_of, is_blank, is_mark, mark, plain_name, unpacked
from rexgot.data.columns import option_label
from rexgot.data.tag_entries import CHILDREN, DESCRIPTIONS
from rexgot.option import Option
from rexgot.question import LETTERS, MAX_OPTIONS

_FLAG_KEYS = ("correct", "iscorrect", "gold", "right", "answer", "label", "labels")
_ID_KEYS = ("id", "key", "value")
_TRUTHS = {"0", "1", "0.0", "1.0", "True", "False"}


class Offered(NamedTuple):
    """A row's own options, with their other spellings and whether each is right, if the row says so."""

    options: list[str]
    ids: list[str] = []
    flags: list[bool] | None = None


def read_options(values: Mapping[str, Any], chosen: bool) -> Offered:
    """The options in one cell, or in a column each. `chosen` says that the user named these columns."""
    if len(values) == 1:
        (cell,) = values.values()
        offered = _in_cell(cell)
    else:
        offered = Offered(_in_columns(values, chosen))
    if len(offered.options) > MAX_OPTIONS:
        raise ValueError(f"there are too many; give at most {MAX_OPTIONS}")
    bare = _without_labels(offered.options)
    if bare is None:
        return offered
    # An answer may still quote an option with the letter that is taken off here.
    return Offered(bare, offered.ids or offered.options, offered.flags)


def _without_labels(texts: Sequence[str]) -> list[str] | None:
    """The texts without their `A)` or `1.`; None unless each has the one that is next in order."""
    if len(texts) < 2 or isinstance(texts[0], Option):
        return None
    for labels in (LETTERS, range(1, len(texts) + 1), range(len(texts))):
        matches = [
            re.fullmatch(rf"\s*[(\[]?{label}[)\].]\s+(\S.*)", text, re.I | re.S)
            for label, text in zip(labels, texts, strict=False)
        ]
        if all(matches):
            return [match[1] for match in matches if match]
    return None


def _in_cell(cell: Any) -> Offered:
    value = unpacked(cell)
    if isinstance(value, Mapping):
        return _in_object(value)
    return _in_list(value if isinstance(value, list) else _split(as_text(value).strip()))


def _in_object(value: Mapping[Any, Any]) -> Offered:
    """From `{"text": [...], "label": [...]}`, `{"Late": 1, "Lost": 0}` or `{"A": "Late", "B": "Lost"}`."""
    fields = fields_of(value)
    texts = first_of(fields, ("text", "choices"))
    if isinstance(texts, list):
        return _in_list(texts, flags=first_of(fields, _FLAG_KEYS))
    given = {str(key): each for key, each in value.items() if each is not None}
    if any(map(_is_a_name, given)) and all(map(_is_a_flag, given.values())):
        return Offered(list(given), flags=[mark(each) for each in islice(given.values(), MAX_OPTIONS + 1)])
    ids = sorted(given, key=lambda key: (len(key), key))
    return _in_list([given[key] for key in ids], ids=ids)


def _is_a_name(key: str) -> bool:
    """Whether a key is more than an option's letter or number."""
    return len(plain_name(key)) > 1 and not option_label(key) and not key.isdigit()


def _is_a_flag(value: Any) -> bool:
    return isinstance(value, int | float) or str(value) in _TRUTHS


def _split(text: str) -> list[str]:
    """Options that are parted by line breaks, or else by `|`, or else by `;`."""
    if not text:
        return []
    separator = next((each for each in "\n|;" if each in text.strip(each)), None)
    if separator is None:
        raise ValueError("cannot tell the options apart; put each on its own line or in its own column, or use |")
    parts = [part.strip() for part in text.rstrip(f"{separator} ").split(separator)]
    if separator == "\n":
        return [part for part in parts if part]
    return parts


def _in_list(entries: Sequence[Any], ids: list[str] | None = None, flags: Any = None) -> Offered:
    """Entries that are objects may hold the ids and flags that are not given."""
    # One more than the limit is enough to refuse them.
    entries = entries[: MAX_OPTIONS + 1]
    objects = [fields_of(entry) for entry in entries if isinstance(entry, Mapping)]
    flags = flags or [first_of(fields, _FLAG_KEYS) for fields in objects]
    ids = ids or [as_text(first_of(fields, _ID_KEYS)) for fields in objects]
    options = [_option(entry) for entry in entries]
    return Offered(options, ids if all(ids) else [], _truths(flags, len(entries)))


def _truths(flags: Any, option_count: int) -> list[bool] | None:
    """Whether each option is right, if `flags` say that."""
    if not isinstance(flags, list) or len(flags) != option_count:
        return None
    texts = [str(flag) for flag in flags]
    # Labels such as A and B, or 0 and 1 in that order, only name the options.
    if not set(texts) <= _TRUTHS or texts == [str(place) for place in range(option_count)]:
        return None
    return [mark(text) for text in texts]


def _option(entry: Any) -> str:
    if isinstance(entry, Option):
        return entry
    fields = fields_of(entry) if isinstance(entry, Mapping) else {}
    if any(unpacked(fields.get(key)) for key in CHILDREN):
        raise ValueError("an option has children; list each as an option that names its parent")
    if "name" in fields and "text" not in fields:
        name = as_text(fields["name"])
        fallback = None if is_blank(fields.get("fallback")) else mark(fields["fallback"])
        description = as_text(first_of(fields, DESCRIPTIONS))
        return Option(name, description, as_text(fields.get("parent")) or None, fallback)
    return as_text(fields.get("text", entry))


def _in_columns(values: Mapping[str, Any], chosen: bool) -> list[str]:
    options = [as_text(value).strip() for value in values.values()]
    if not chosen and _look_like_flags(options):
        raise ValueError(f"{', '.join(values)[:60]} hold flags; pass --option, and --column answer=NAME for each")
    while options and not options[-1]:
        options.pop()
    if "" in options:
        blank = list(values)[options.index("")]
        raise ValueError(f"{blank} is blank but a later option is not; close the gap")
    return options


def _look_like_flags(texts: Sequence[str]) -> bool:
    """`yes` and `no` may be two options, but not if one of them comes twice."""
    filled = [text for text in texts if text]
    if not filled:
        return False
    has_repeats = len(set(filled)) < len(filled)
    return set(filled) <= {"0", "1", "x", "X"} or (has_repeats and all(map(is_mark, filled)))
