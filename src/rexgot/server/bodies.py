"""From a request's body to questions."""

import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError

from rexgot.data.limits import NESTING, check_row
from rexgot.data.loading import Item
from rexgot.data.messages import read_messages
from rexgot.errors import InputError, first_line
from rexgot.question import Question
from rexgot.server.field_names import with_usual_names

_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_DIALOGUE = "A text, a list of turns, or a list of messages that each have a role and a content."


class Asked(BaseModel):
    """One question. Any other field comes back with its answer."""

    model_config = ConfigDict(extra="allow")

    dialogue: Annotated[str | list[str | dict[str, Any]], Field(description=_DIALOGUE)]
    target: Annotated[str | None, Field(description="The utterance that the question is about.")] = None
    question: Annotated[str | None, Field(description="Default: the server's.")] = None
    options: Annotated[list[str | dict[str, str | bool | None]] | None, Field(description="Default: the server's.")] = (
        None
    )
    id: str | StrictInt | None = None


def parse(body: bytes) -> Any:
    try:
        return json.loads(body, object_pairs_hook=_object)
    except RecursionError:
        raise InputError(f"the body: Invalid JSON: nested more than {NESTING} deep; flatten it") from None
    except ValueError as error:
        raise InputError(f"the body: Invalid JSON: {first_line(error)}; correct it") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if fields.setdefault(name, value) is not value and fields[name] != value:
            raise InputError(f"the body: an object has two values for {name[:40]!r}; leave one out")
    return fields


def _mended(value: Any) -> Any:
    """A text that was cut inside an emoji ends in half of it, which becomes the replacement character."""
    if isinstance(value, dict):
        return {_mended(name): _mended(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_mended(each) for each in value]
    return _HALF_A_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", value) if isinstance(value, str) else value


def read_item(place: str, row: Any, question: str | None, options: list[str] | None) -> Item:
    """Read one question of a body. `question` and `options` are the server's, for a row that has none of its own."""
    asked = _validated(place, row)
    turns = _turns(place, asked)
    question = asked.question or question
    if question is None:
        raise InputError(f"{place}: question is missing; send it, or start the server with --question")
    offered = options if asked.options is None else asked.options
    if offered is None:
        raise InputError(f"{place}: options is missing; send it, or start the server with --tags")
    checked = Question.checked(
        place,
        dialogue=turns,
        target=asked.target or "",
        id=None if asked.id is None else str(asked.id),
        question=question,
        options=offered,
    )
    return Item(checked, row, asked.model_extra or {}, {})


def _validated(place: str, row: Any) -> Asked:
    if not isinstance(row, dict):
        raise InputError(f'{place}: must be an object, such as {{"dialogue": "My parcel is late."}}')
    check_row(place, row)
    try:
        return Asked.model_validate(with_usual_names(place, _mended(row)))
    except ValidationError as error:
        raise _invalid_field(place, error) from None


def _turns(place: str, asked: Asked) -> list[str]:
    """The dialogue's turns, without blank ones."""
    try:
        turns = [turn for turn in read_messages(asked.dialogue) if turn and turn.strip()]
    except ValidationError as error:
        raise _invalid_field(place, error) from None
    except ValueError as error:
        # What follows the semicolon is advice on flags that only files have.
        cause = str(error).partition(";")[0]
        raise InputError(f"{place}: dialogue: {cause}; see /docs") from None
    if not turns:
        raise InputError(f"{place}: dialogue is blank; give it some text")
    return turns


def _invalid_field(place: str, error: ValidationError) -> InputError:
    first = error.errors()[0]
    return InputError(f"{place}: {first['loc'][0]}: {first['msg']}")
