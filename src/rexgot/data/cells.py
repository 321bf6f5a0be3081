"""Dialogues and options, from the shapes in which a cell or field may hold them. Raises `ValueError`."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from rexgot.data.layout import plain_name
from rexgot.question import LETTERS

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_SPEAKER_KEYS = ("role", "speaker", "from", "author", "name")
_CONTENT_KEYS = ("content", "text", "utterance", "message", "value")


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


def turns(value: Any) -> list[str]:
    value = unpacked(value)
    if not isinstance(value, list):
        return lines(as_text(value))
    return [turn for each in value if (turn := _turn(each)) is not None]


def _turn(turn: Any) -> str | None:
    """None for a chat message without text, such as a tool call."""
    if not isinstance(turn, Mapping):
        return as_text(turn)
    fields = {plain_name(str(key)): value for key, value in turn.items()}
    if not any(key in fields for key in _CONTENT_KEYS):
        raise ValueError("a message has no content; give each a role and a content")
    speaker, content = (
        next((fields[key] for key in keys if fields.get(key)), "") for keys in (_SPEAKER_KEYS, _CONTENT_KEYS)
    )
    if isinstance(content, list):
        content = " ".join(as_text(part.get("text") if isinstance(part, Mapping) else part) for part in content)
    text = as_text(content).strip()
    return (f"{as_text(speaker)}: {text}" if speaker else text) if text else None


def without_speaker(turn: str) -> str:
    return re.sub(r"^[^:]{1,30}:\s+", "", turn).strip()


def options_in_cell(value: Any) -> list[str]:
    value = unpacked(value)
    if isinstance(value, Mapping):
        value = value["text"] if isinstance(value.get("text"), list) else [value[key] for key in _in_order(value)]
    if isinstance(value, list):
        return [as_text(each.get("text", each) if isinstance(each, Mapping) else each) for each in value]
    text = as_text(value)
    for separator in "\n|;":
        if len(parts := [part.strip() for part in text.split(separator) if part.strip()]) > 1:
            return _without_letters(parts)
    raise ValueError("cannot tell the options apart; put each on its own line or in its own column, or use |")


def _in_order(options: Mapping[Any, Any]) -> list[Any]:
    return sorted((key for key in options if options[key] is not None), key=lambda key: (len(str(key)), str(key)))


def _without_letters(options: Sequence[str]) -> list[str]:
    bare = [
        re.sub(rf"^\(?{letter}[).]\s+", "", option, flags=re.IGNORECASE)
        for letter, option in zip(LETTERS, options, strict=False)
    ]
    lettered = len(bare) == len(options) and all(one != other for one, other in zip(bare, options, strict=True))
    return bare if lettered else list(options)


def options_in_columns(cells: Mapping[str, Any]) -> list[str]:
    options = [as_text(value).strip() for value in cells.values()]
    while options and not options[-1]:
        options.pop()
    if "" in options:
        raise ValueError(f"{list(cells)[options.index('')]} is blank but a later option is not; close the gap")
    return options
