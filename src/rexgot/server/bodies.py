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
    """`question` and `options` are the server's, for a row that has none of its own."""
    if not isinstance(row, dict):
        raise InputError(f'{place}: must be an object, such as {{"dialogue": "My parcel is late."}}')
    check_row(place, row)
    try:
        asked = Asked.model_validate(row)
        turns = [turn for turn in read_messages(asked.dialogue) if turn and turn.strip()]
    except ValidationError as error:
        raise InputError(f"{place}: {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from None
    except ValueError as error:
        # What follows the semicolon is advice on flags that only files have.
        cause = str(error).partition(";")[0]
        raise InputError(f"{place}: dialogue: {cause}; see /docs") from None
    if not turns:
        raise InputError(f"{place}: dialogue is blank; give it some text")
    fields = {"question": asked.question or question, "options": options if asked.options is None else asked.options}
    if missing := [name for name, value in fields.items() if value is None]:
        flag = "--question" if missing[0] == "question" else "--tags"
        raise InputError(f"{place}: {missing[0]} is missing; send it, or start the server with {flag}")
    name = None if asked.id is None else str(asked.id)
    checked = Question.checked(place, dialogue=turns, target=asked.target or "", id=name, **fields)
    return Item(checked, row, asked.model_extra or {}, {})
