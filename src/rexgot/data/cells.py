"""A cell's value as text, a list, an object or a yes or no. Raises `ValueError`."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from math import isnan
from typing import Any

from rexgot.data.python_literals import read_literal
from rexgot.question import MAX_TURNS, composed

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_TICKS = ("x", "✓", "✔", "✔️", "✅", "☑", "☒")
_YES = "1|1.0|1.00|1e+00|true|yes|y|checked|ticked|selected|on|done"
_NO = "|0|0.0|0.00|0e+00|false|no|n|-|☐|unchecked|unticked|not checked|not selected|unselected|off"
_MARKS = dict.fromkeys([*_TICKS, *_YES.split("|")], True) | dict.fromkeys(_NO.split("|"), False)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A name without case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", composed(name).casefold())


def distinct_names(headings: Iterable[Any]) -> list[str]:
    """A repeated name gets trailing underscores, so that it means the same and keeps its own cell."""
    names: list[str] = []
    for heading in headings:
        name = as_text(heading).strip()
        while name and name in names:
            name += "_"
        names.append(name)
    return names


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and isnan(value))


def as_text(value: Any) -> str:
    """A single value as text."""
    if isinstance(value, Mapping | list | tuple | bytes):
        raise ValueError(f"is a {type(value).__name__}; give text")
    if is_blank(value):
        return ""
    # A spreadsheet turns `42` into a number, and pandas into 42.0.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return composed(str(value))


def unpacked(value: Any) -> Any:
    """A list or object that was written into a cell as JSON, or by pandas. Anything else as it is."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, tuple):
        return list(value)
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return value
    # pandas writes an array without its commas, and Python would join the strings.
    if re.fullmatch(rf"\[(?:\s*+{_QUOTED})++\s*\]", text):
        text = f"[{','.join(re.findall(_QUOTED, text))}]"
    # Python's own parser takes a kilobyte for each item.
    if text.count(",") > 10 * MAX_TURNS:
        raise ValueError(f"is a list of over {MAX_TURNS:,} items; shorten it")
    for parse in (json.loads, read_literal):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(text)
    if re.match(r"""\[\s*["'{]""", text) and text[:-1].rstrip()[-1] in "\"'},":
        raise ValueError("looks like a list but cannot be read as one; check its quotes")
    return value


def is_mark(value: Any) -> bool:
    """Whether a cell is a yes or no. A blank one is a no."""
    return is_blank(value) or str(value).strip().casefold() in _MARKS


def mark(value: Any) -> bool:
    """The yes or no in a tag's cell."""
    if not is_mark(value):
        raise ValueError(f"{str(value)[:40]!r} is no yes or no; write 1 or 0")
    return _MARKS[as_text(value).strip().casefold()]


def is_tick(value: Any) -> bool:
    """Whether a cell holds a yes that only a person would write."""
    return str(value).strip().casefold() in _TICKS


def fields_of(value: Mapping[Any, Any]) -> dict[str, Any]:
    """An object's values under their plain names."""
    return {plain_name(str(key)): each for key, each in value.items()}


def first_of(fields: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """The value of the first key that has one; else the empty string."""
    return next((fields[key] for key in keys if not is_blank(fields.get(key))), "")


def at(value: Any, path: str) -> Any:
    """What a dotted path leads to, in each item where it passes through a list; None if there is nothing."""
    value = unpacked(value)
    if isinstance(value, list):
        return [at(each, path) for each in value]
    if not isinstance(value, Mapping):
        return None
    fields = fields_of(value)
    key, _, rest = path.partition(".")
    if plain_name(path) in fields or not rest:
        return fields.get(plain_name(path))
    return at(fields.get(plain_name(key)), rest)
