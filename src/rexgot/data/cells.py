"""Dialogues and options, from the shapes in which a cell or field may hold them. Raises `ValueError`."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from rexgot.data.layout import option_label, plain_name
from rexgot.question import LETTERS, MAX_TURNS

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
SPEAKER_KEYS = ("role", "speaker", "from", "author", "sender")
_CONTENT_KEYS = ("content", "text", "utterance", "message", "value", "parts")
_FLAG_KEYS = ("correct", "iscorrect", "gold", "right", "answer", "label", "labels")
_MARKS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "x", "✓", "✔"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", ""), False),
}
_TRUTHS = {"0", "1", "True", "False"}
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


def messages(value: Any) -> list[str | None]:
    """A dialogue's turns. A message without text, such as a tool call, is None, so the others keep their places."""
    value = unpacked(value)
    listed = value if isinstance(value, list) else lines(as_text(value))
    if len(listed) > MAX_TURNS:
        raise ValueError(f"has over {MAX_TURNS:,} turns; it may have at most {MAX_TURNS}")
    return [_message(each) if isinstance(each, Mapping) else as_text(each) for each in listed]


def _fields(value: Mapping[Any, Any]) -> dict[str, Any]:
    return {plain_name(str(key)): each for key, each in value.items()}


def _first(fields: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if not is_blank(fields.get(key))), "")


def _message(message: Mapping[Any, Any]) -> str | None:
    fields = _fields(message)
    if not any(key in fields for key in (*_CONTENT_KEYS, "toolcalls", "functioncall")):
        raise ValueError("a message has no content; give each a role and a content")
    speaker, content = _first(fields, (*SPEAKER_KEYS, "name")), _first(fields, _CONTENT_KEYS)
    text = " ".join(filter(None, map(_part, content if isinstance(content, list) else [as_text(content)]))).strip()
    return (f"{as_text(speaker)}: {text}" if speaker else text) if text else None


def _part(part: Any) -> str:
    """The text of one part of a message. An image or a tool's result has none."""
    if not isinstance(part, Mapping):
        return as_text(part)
    fields = _fields(part)
    if "text" not in str(fields.get("type", "text")):
        return as_text(fields.get("text"))
    if not any(key in fields for key in _CONTENT_KEYS) and "type" in fields:
        raise ValueError("a text part of a message has no text; put it under the key text")
    return _part(_first(fields, _CONTENT_KEYS))


def without_speaker(turn: str) -> str:
    return re.sub(r"^[^:]{1,30}:\s+", "", turn).strip()


def options_in_cell(value: Any) -> tuple[list[str], list[bool] | None]:
    """The options, and whether each is right, if the cell says that too."""
    value = unpacked(value)
    if (
        isinstance(value, Mapping)
        and (texts := _first(_fields(value), ("text", "choices")))
        and isinstance(texts, list)
    ):
        return [as_text(each) for each in texts], _flags(_first(_fields(value), _FLAG_KEYS), len(texts))
    if isinstance(value, Mapping):
        given = {str(key): each for key, each in value.items() if each is not None}
        if (
            any(len(plain_name(key)) > 1 and not option_label(key) for key in given)
            and set(map(str, given.values())) <= _TRUTHS
        ):
            return list(given), [mark(each) for each in given.values()]
        value = [given[key] for key in sorted(given, key=lambda key: (len(key), key))]
    if isinstance(value, list):
        flags = [_first(_fields(each), _FLAG_KEYS) for each in value if isinstance(each, Mapping)]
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
