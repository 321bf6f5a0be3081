"""A cell's value as text, a list or a yes or no. Raises `ValueError`."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from rexgot.data.layout import plain_name
from rexgot.question import MAX_TURNS

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_MARKS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "x", "✓", "✔"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", ""), False),
}
# Python's own parser takes a kilobyte for each item.
_MOST_COMMAS = 10 * MAX_TURNS


def is_blank(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (isinstance(value, str) and not value.strip())


def as_text(value: Any) -> str:
    """A spreadsheet turns `42` into a number, and pandas into 42.0."""
    if isinstance(value, Mapping | list | tuple | bytes):
        raise ValueError(f"is a {type(value).__name__}; give text")
    if is_blank(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def unpacked(value: Any) -> Any:
    """A list or object that was written into a cell as JSON, Python or NumPy prints it. Anything else as it is."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if not isinstance(value, str) or value.strip()[:1] + value.strip()[-1:] not in ("[]", "{}"):
        return list(value) if isinstance(value, tuple) else value
    text = value.strip()
    # NumPy leaves the commas out, and Python would join the strings.
    if re.fullmatch(rf"\[(?:\s*+{_QUOTED})++\s*\]", text):
        text = f"[{','.join(re.findall(_QUOTED, text))}]"
    if text.count(",") > _MOST_COMMAS:
        raise ValueError(f"is a list of over {MAX_TURNS:,} items; shorten it")
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    if re.match(r"""\[\s*["'{]""", text):
        raise ValueError("looks like a list but cannot be read as one; check its quotes")
    return value


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def mark(value: Any) -> bool:
    """The yes or no in a tag's cell."""
    if (text := as_text(value).strip().casefold()) not in _MARKS:
        raise ValueError(f"{text[:40]!r} is no yes or no; write 1 or 0")
    return _MARKS[text]


def fields_of(value: Mapping[Any, Any]) -> dict[str, Any]:
    return {plain_name(str(key)): each for key, each in value.items()}


def first_of(fields: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if not is_blank(fields.get(key))), "")
