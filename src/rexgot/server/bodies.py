"""From a request's body to questions."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StrictInt, TypeAdapter, ValidationError

from rexgot.data.limits import check_row
from rexgot.data.loading import Item
from rexgot.data.messages import read_messages
from rexgot.errors import InputError, describe_invalid
from rexgot.question import Question

_JSON: TypeAdapter[JsonValue] = TypeAdapter(JsonValue)
_DIALOGUE = "A text, a list of turns, or a list of messages that each have a role and a content."


class Asked(BaseModel):
    """One question. Any other field comes back with its answer."""

    model_config = ConfigDict(extra="allow")

    dialogue: Annotated[str | list[str | dict[str, Any]], Field(description=_DIALOGUE)]
    target: Annotated[str | None, Field(description="The utterance that the question is about.")] = None
    question: Annotated[str | None, Field(description="Default: the server's.")] = None
    options: Annotated[list[str | dict[str, str | None]] | None, Field(description="Default: the server's.")] = None
    id: str | StrictInt | None = None


def parse(body: bytes) -> Any:
    try:
        return _JSON.validate_json(body)
    except ValidationError as error:
        raise InputError(f"the body: {describe_invalid(error)}") from None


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
        return Asked.model_validate(row)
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
