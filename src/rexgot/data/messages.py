"""A dialogue, from the shapes in which a cell or field may hold it. Raises `ValueError`."""

import re
from collections.abc import Mapping
from typing import Any

from rexgot.data.cells import as_text, fields_of, first_of, lines, unpacked
from rexgot.question import MAX_TURNS

SPEAKER_KEYS = ("role", "speaker", "from", "author", "sender")
_CONTENT_KEYS = ("content", "text", "utterance", "message", "value", "parts")


def read_messages(value: Any) -> list[str | None]:
    """A dialogue's turns. A message without text, such as a tool call, is None, so the others keep their places."""
    value = unpacked(value)
    listed = value if isinstance(value, list) else lines(as_text(value))
    if len(listed) > MAX_TURNS:
        raise ValueError(f"has over {MAX_TURNS:,} turns; it may have at most {MAX_TURNS}")
    return [_message(each) if isinstance(each, Mapping) else as_text(each) for each in listed]


def _message(message: Mapping[Any, Any]) -> str | None:
    fields = fields_of(message)
    if not any(key in fields for key in (*_CONTENT_KEYS, "toolcalls", "functioncall")):
        raise ValueError("a message has no content; give each a role and a content")
    speaker, content = first_of(fields, (*SPEAKER_KEYS, "name")), first_of(fields, _CONTENT_KEYS)
    text = " ".join(filter(None, map(_part, content if isinstance(content, list) else [as_text(content)]))).strip()
    return (f"{as_text(speaker)}: {text}" if speaker else text) if text else None


def _part(part: Any) -> str:
    """The text of one part of a message. An image or a tool's result has none."""
    if not isinstance(part, Mapping):
        return as_text(part)
    fields = fields_of(part)
    if "text" not in str(fields.get("type", "text")):
        return as_text(fields.get("text"))
    if not any(key in fields for key in _CONTENT_KEYS) and "type" in fields:
        raise ValueError("a text part of a message has no text; put it under the key text")
    return _part(first_of(fields, _CONTENT_KEYS))


def without_speaker(turn: str) -> str:
    return re.sub(r"^[^:]{1,30}:\s+", "", turn).strip()
