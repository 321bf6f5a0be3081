"""A dialogue, from the shapes in which a row may hold it. Raises `ValueError`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rexgot.data.cells import as_text, at, fields_of, first_of, unpacked
from rexgot.data.columns import Columns, Part
from rexgot.data.times import order_of
from rexgot.question import MAX_TURNS

SPEAKER_KEYS = ("role", "speaker", "from", "author", "sender")
SPEAKER = re.compile(r"([^:]{1,30}):\s+")
_CONTENT_KEYS = ("content", "text", "utterance", "message", "value", "parts", "body")


def column_messages(row: Mapping[str, Any], name: str, chosen: Columns) -> list[str | None]:
    """The turns in a column, whose dotted name may lead through a list into each of its messages."""
    heads = (name[: dot.start()] for dot in re.finditer(r"\.", name))
    head = next((head for head in heads if isinstance(unpacked(at(row, head)), list)), "")
    paths = {part: [each.removeprefix(f"{head or name}.") for each in names] for part, names in chosen.items()}
    paths["dialogue"] = [name.removeprefix(f"{head}.")] if head else []
    value = unpacked(at(row, head) if head else row[name])
    if isinstance(value, list) or not chosen.get("speaker"):
        return read_messages(value, paths)
    speaker = at(row, chosen["speaker"][0])
    # The speaker may be that of another column's messages.
    if speaker is None and not chosen.get("dialogue", [])[1:]:
        raise ValueError(f"there is no column {chosen['speaker'][0]}; pass another --column speaker=NAME")
    return [turn_of({"text": value, "speaker": None if isinstance(speaker, list) else speaker}, [], None)]


def read_messages(value: Any, paths: Mapping[Part, list[str]] = {}) -> list[str | None]:
    """A dialogue's turns. A message without text, such as a tool call, is None, so the others keep their places."""
    value, texts, speakers = unpacked(value), paths.get("dialogue", []), paths.get("speaker")
    listed = value if isinstance(value, list) else list(filter(None, map(str.strip, as_text(value).splitlines())))
    if len(listed) > MAX_TURNS:
        raise ValueError(f"has over {MAX_TURNS:,} turns; split it")
    if speakers and listed and all(at(each, speakers[0]) is None for each in listed):
        raise ValueError(f"no turn has {speakers[0]}; pass another --column speaker=NAME")
    if listed and all(isinstance(each, Mapping) for each in listed):
        listed = [listed[place] for place in order_of(listed, paths.get("time"))]
    return [turn_of(each, texts, speakers) if isinstance(each, Mapping) else as_text(each) for each in listed]


def turn_of(message: Mapping[Any, Any], texts: Sequence[str], speakers: Sequence[str] | None) -> str | None:
    """`speaker: text`, from the fields that `texts` and `speakers` name, or else from the usual ones."""
    fields = fields_of(message)
    if not texts and not any(key in fields for key in (*_CONTENT_KEYS, "toolcalls", "functioncall")):
        raise ValueError("a message has no content; name it, as in --column dialogue=messages.NAME")
    key = next((key for key in (*SPEAKER_KEYS, "name") if first_of(fields, [key]) != ""), "")
    speaker = fields.get(key) if speakers is None else at(message, speakers[0]) if speakers else None
    if isinstance(speaker, Mapping):
        raise ValueError(f"a message's speaker is an object; name its field, as in --column speaker={key}.name")
    text = _text([at(message, path) for path in texts] if texts else first_of(fields, _CONTENT_KEYS)).strip()
    return (f"{as_text(speaker).strip()}: {text}" if as_text(speaker) else text) if text else None


def _text(content: Any) -> str:
    """The text of a message's parts. An image or a tool's result has none."""
    if isinstance(content, list):
        return " ".join(filter(None, map(_text, content)))
    if not isinstance(content, Mapping):
        return as_text(content)
    fields = fields_of(content)
    if "text" not in str(fields.get("type", "text")):
        return as_text(fields.get("text"))
    if not any(key in fields for key in _CONTENT_KEYS) and "type" in fields:
        raise ValueError("a text part of a message has no text; put it under the key text")
    return _text(first_of(fields, _CONTENT_KEYS))


def without_speaker(turn: str) -> str:
    return (turn[match.end() :] if (match := SPEAKER.match(turn)) else turn).strip()
