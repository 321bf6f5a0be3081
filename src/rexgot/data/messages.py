"""A dialogue, from the shapes in which a row may hold it. Raises `ValueError`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rexgot.data.cells import as_text, at, fields_of, first_of, is_blank, plain_name, unpacked
from rexgot.data.columns import Columns, Part
from rexgot.data.replies import CONTENT_KEYS, SPEAKER_KEYS, is_unsaid_part, refuse_unread_text, replies_in
from rexgot.data.times import order_of
from rexgot.html_mail import as_shown
from rexgot.question import MAX_TURNS

SPEAKER = re.compile(r"([^:]{1,30}):\s+")


def column_messages(row: Mapping[str, Any], name: str, chosen: Columns) -> list[str | None]:
    """The turns in a column, whose dotted name may lead through a list into each of its messages."""
    list_path = _path_to_a_list(row, name)
    value = _as_written(at(row, list_path) if list_path else row[name])
    if isinstance(value, list) or not chosen.get("speaker"):
        return read_messages(value, _paths_in_a_message(name, list_path, chosen))
    speaker = at(row, chosen["speaker"][0])
    # With several dialogue columns, the speaker may be that of another column's messages.
    if speaker is None and len(chosen.get("dialogue", ())) < 2:
        raise ValueError(f"there is no column {chosen['speaker'][0]}; pass another --column speaker=NAME")
    if isinstance(speaker, list):
        speaker = None
    return [_turn_of({"text": value, "speaker": speaker}, texts=[], speakers=None)]


def _as_written(cell: Any) -> Any:
    """A cell's list of turns. Text such as `[1234]` is a message, though it could be read as a list."""
    value = unpacked(cell)
    if isinstance(cell, str) and isinstance(value, list) and value:
        return value if any(isinstance(each, str | Mapping | list) for each in value) else cell
    return cell if isinstance(value, set) else value


def _path_to_a_list(row: Mapping[str, Any], name: str) -> str:
    """The `comments` of `comments.body`, if that is a list; else the empty string."""
    for dot in re.finditer(r"\.", name):
        path = name[: dot.start()]
        if isinstance(unpacked(at(row, path)), list):
            return path
    return ""


def _paths_in_a_message(name: str, list_path: str, chosen: Columns) -> Columns:
    """The chosen names, as they lead on from one message of the list."""
    prefix = f"{list_path or name}."
    paths = {part: [each.removeprefix(prefix) for each in names] for part, names in chosen.items()}
    paths["dialogue"] = [name.removeprefix(prefix)] if list_path else []
    return paths


def read_messages(value: Any, paths: Mapping[Part, list[str]] = {}) -> list[str | None]:
    """A dialogue's turns. A message without text, such as a tool call, is None, so the others keep their places."""
    messages = _as_list(_as_written(value))
    if not messages:
        return []
    if len(messages) > MAX_TURNS:
        raise ValueError(f"has over {MAX_TURNS:,} turns; split it")
    texts = paths.get("dialogue", [])
    speakers = paths.get("speaker")
    if speakers and all(at(each, speakers[0]) is None for each in messages):
        raise ValueError(f"no turn has {speakers[0]}; pass another --column speaker=NAME")
    return _in_order(messages, texts, speakers, paths.get("time"))


def _in_order(
    messages: Sequence[Any], texts: Sequence[str], speakers: Sequence[str] | None, times: list[str] | None
) -> list[str | None]:
    if all(isinstance(each, Mapping) for each in messages):
        messages = [messages[place] for place in order_of(messages, times)]
    turns: list[str | None] = []
    for message in messages:
        turns += turns_of(message, texts, speakers, times) if isinstance(message, Mapping) else [as_text(message)]
    return turns


def turns_of(
    message: Mapping[Any, Any], texts: Sequence[str], speakers: Sequence[str] | None, times: list[str] | None
) -> list[str | None]:
    """A message's own turn, and then those of the replies that are nested in it."""
    turn = _turn_of(message, texts, speakers)
    read = {plain_name(path.partition(".")[0]) for path in texts}
    # Where the chosen field is blank or absent, the text may stand beside it in the same object.
    rest = {name: value for name, value in message.items() if turn is None or plain_name(str(name)) not in read}
    refuse_unread_text(rest, has_text=turn is not None)
    turns = [turn]
    for replies in replies_in(rest).values():
        turns += _in_order(replies, texts, speakers, times)
    return turns


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [line.strip() for line in as_shown(as_text(value)).splitlines() if line.strip()]


def _turn_of(message: Mapping[Any, Any], texts: Sequence[str], speakers: Sequence[str] | None) -> str | None:
    """`speaker: text`, from the fields that `texts` and `speakers` name, or else from the usual ones."""
    fields = fields_of(message)
    if not texts and not any(key in fields for key in (*CONTENT_KEYS, "toolcalls", "functioncall")):
        raise ValueError("a message has no content; name it, as in --column dialogue=messages.NAME")
    speaker = _speaker(message, fields, speakers)
    text = _shown([at(message, path) for path in texts]) if texts else _usual_text(fields)
    if not text:
        return None
    name = as_text(speaker).strip()
    return f"{name}: {text}" if name else text


def _shown(content: Any) -> str:
    return as_shown(_text(content)).strip()


def _usual_text(fields: Mapping[str, Any]) -> str:
    """The subject and the text. Two fields that both hold text must say the same."""
    texts = {key: text for key in CONTENT_KEYS if key in fields and (text := _shown(fields[key]))}
    worded = {key: text for key, text in texts.items() if not isinstance(fields[key], int | float)} or texts
    if len(worded) > 1 and len({re.sub(r"\W", "", text) for text in worded.values()}) > 1:
        first, second, *_ = worded
        fix = f"name one, as in --column dialogue=messages.{first}"
        raise ValueError(f"a message has other text under {first} than under {second}; {fix}")
    text = next(iter(worded.values()), "")
    subject = _shown(fields.get("subject"))
    return text if subject in text else f"{subject}\n{text}".strip()


def _speaker(message: Mapping[Any, Any], fields: Mapping[str, Any], chosen: Sequence[str] | None) -> Any:
    """An empty `chosen` says that there is no speaker."""
    usual_key = next((key for key in (*SPEAKER_KEYS, "name") if not is_blank(fields.get(key))), "")
    if chosen is None:
        speaker = fields.get(usual_key)
    elif chosen:
        speaker = at(message, chosen[0])
    else:
        return None
    if isinstance(speaker, Mapping):
        raise ValueError(f"a message's speaker is an object; name its field, as in --column speaker={usual_key}.name")
    return speaker


def _text(content: Any) -> str:
    """The text of a message's parts. An image or a tool's result has none."""
    if isinstance(content, list):
        return " ".join(filter(None, map(_text, content)))
    if not isinstance(content, Mapping):
        return as_text(content)
    fields = fields_of(content)
    if is_unsaid_part(content):
        return _text(first_of(fields, ("text", "transcript", "caption")))
    if "text" in str(fields.get("type")) and not any(key in fields for key in CONTENT_KEYS):
        raise ValueError("a text part of a message has no text; put it under the key text")
    return _text(first_of(fields, (*CONTENT_KEYS, "html", "refusal")))


def without_speaker(turn: str) -> str:
    if speaker := SPEAKER.match(turn):
        turn = turn[speaker.end() :]
    return turn.strip()
