"""Replies inside a message, and text in a message's other fields, which must not go unread. Raises `ValueError`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rexgot.data.cells import fields_of, plain_name, unpacked

SPEAKER_KEYS = ("role", "speaker", "from", "author", "sender")
CONTENT_KEYS = ("content", "text", "utterance", "message", "value", "parts", "body")
_REPLIES = re.compile(r"(?:thread|child|sub)?(?:reply|replies|children|comments|responses|messages|followups)|thread")
_WRAPPERS = ("data", "items", "nodes", "results")
_PEOPLE = {*SPEAKER_KEYS, "user", "username", "authorid", "authorname", "userid", "senderid"}
# These hold a copy of another message, or what a program said to a program.
_NOT_SAID = re.compile(
    r"replyto|replied|quote|referenced|parent|^root|previous|^edit|history|tool|function|meta|reasoning|thinking"
)
# A profile or a link's preview may have an author and a text too.
_NO_MESSAGES = {*CONTENT_KEYS, *_PEOPLE, "account", "attachments", "embeds", "mentions"}
_TEXT_NAME = re.compile(r".*(?:body|(?<!con)text|content|html|message|comment|note|caption|transcript|markdown)")


def replies_in(message: Mapping[Any, Any]) -> dict[str, list[Any]]:
    """The replies that a message holds, by the field that they are in."""
    found = {}
    for name, value in message.items():
        if _REPLIES.fullmatch(plain_name(str(name))) and (replies := _as_replies(unpacked(value))):
            found[str(name)] = replies
    return found


def _as_replies(value: Any) -> list[Any]:
    """A list of replies, if any of them has text. Some tools list only who replied, or the replies' ids."""
    if isinstance(value, Mapping):
        fields = fields_of(value)
        value = next((fields[key] for key in _WRAPPERS if isinstance(fields.get(key), list)), [value])
    if not isinstance(value, list):
        return []
    if any(isinstance(each, Mapping) and _text_field(each) for each in value):
        return value
    return value if any(isinstance(each, str) and " " in each.strip() for each in value) else []


def refuse_unread_text(message: Mapping[Any, Any], has_text: bool) -> None:
    """Refuses a message that has another message inside it or, if no text was found, has some under another name."""
    replies = replies_in(message)
    others = {name: value for name, value in message.items() if str(name) not in replies}
    for name, value in _said(others):
        if plain_name(name) not in _NO_MESSAGES and any(map(_is_a_message, _objects(value))):
            raise ValueError(f"a message has other messages under {name}; call that field replies, or remove it")
    if not has_text and (field := _text_field(others)):
        raise ValueError(f"a message has no text, except under {field}; give every message's text the same name")


def _said(message: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    return ((str(name), value) for name, value in message.items() if not _NOT_SAID.search(plain_name(str(name))))


def _objects(value: Any) -> Iterator[Mapping[Any, Any]]:
    """Every object in a value, however deep, but for tools' calls and results."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from _objects(each)
    elif isinstance(value, Mapping) and not is_unsaid_part(value):
        yield value
        for _, inner in _said(value):
            yield from _objects(inner)


def is_unsaid_part(part: Mapping[Any, Any]) -> bool:
    """Whether a part of a message is a file, a tool's call or result, or a model's thinking."""
    kinds = "image|audio|video|file|document|tool|function|thinking|reasoning|result"
    return bool(re.search(kinds, str(fields_of(part).get("type", "")), re.I))


def _is_a_message(value: Mapping[Any, Any]) -> bool:
    return not _PEOPLE.isdisjoint(fields_of(value)) and bool(_own_text_field(value))


def _text_field(message: Mapping[Any, Any]) -> str | None:
    """A field that is named like text and holds some, however deep."""
    return next(filter(None, map(_own_text_field, _objects(message))), None)


def _own_text_field(value: Mapping[Any, Any]) -> str | None:
    for name, text in _said(value):
        is_named_so = _TEXT_NAME.fullmatch(plain_name(name)) or plain_name(name) == "utterance"
        if is_named_so and isinstance(text, str) and text.strip():
            return name
    return None
