"""A cell's value as text, a list, an object or a yes or no. Raises `ValueError`."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from math import isnan
from typing import Any

from rexgot.question import MAX_TURNS

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_YES = "1|1.0|1.00|1e+00|true|yes|y|x|✓|✔|✔️|✅|☑|☒|checked|ticked|selected|on|done"
_NO = "|0|0.0|0.00|0e+00|false|no|n|-|☐|unchecked|unticked|not checked|not selected|unselected|off"
_MARKS = dict.fromkeys(_YES.split("|"), True) | dict.fromkeys(_NO.split("|"), False)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A name without case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or (isinstance(value, float) and isnan(value))


def as_text(value: Any) -> str:
    """A spreadsheet turns `42` into a number, and pandas into 42.0."""
    if isinstance(value, Mapping | list | tuple | bytes):
        raise ValueError(f"is a {type(value).__name__}; give text")
    return "" if is_blank(value) else str(int(value) if isinstance(value, float) and value.is_integer() else value)


def unpacked(value: Any) -> Any:
    """A list or object that was written into a cell as JSON, or by pandas. Anything else as it is."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if not isinstance(value, str) or (text := value.strip())[:1] + text[-1:] not in ("[]", "{}"):
        return list(value) if isinstance(value, tuple) else value
    # pandas writes an array without its commas, and Python would join the strings.
    if re.fullmatch(rf"\[(?:\s*+{_QUOTED})++\s*\]", text):
        text = f"[{','.join(re.findall(_QUOTED, text))}]"
    # Python's own parser takes a kilobyte for each item.
    if text.count(",") > 10 * MAX_TURNS:
        raise ValueError(f"is a list of over {MAX_TURNS:,} items; shorten it")
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError), warnings.catch_warnings(action="ignore"):
            return parse(text)
    if re.match(r"""\[\s*["'{]""", text) and text[:-1].rstrip()[-1] in "\"'},":
        raise ValueError("looks like a list but cannot be read as one; check its quotes")
    return value


def is_mark(value: Any) -> bool:
    return str("" if is_blank(value) else value).strip().casefold() in _MARKS


def mark(value: Any) -> bool:
    """The yes or no in a tag's cell."""
    if not is_mark(value):
        raise ValueError(f"{str(value)[:40]!r} is no yes or no; write 1 or 0")
    return _MARKS[as_text(value).strip().casefold()]


def fields_of(value: Mapping[Any, Any]) -> dict[str, Any]:
    return {plain_name(str(key)): each for key, each in value.items()}


def first_of(fields: Mapping[str, Any], keys: Iterable[str]) -> Any:
    return next((fields[key] for key in keys if not is_blank(fields.get(key))), "")


def at(value: Any, path: str) -> Any:
    """What a dotted path leads to, in each item where it passes through a list; None if there is nothing."""
    if isinstance(value := unpacked(value), list):
        return [at(each, path) for each in value]
    fields, (key, _, rest) = fields_of(value) if isinstance(value, Mapping) else {}, path.partition(".")
    if plain_name(path) in fields or not rest:
        return fields.get(plain_name(path))
    return at(fields.get(plain_name(key)), rest)
