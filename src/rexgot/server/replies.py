"""What the server sends back, and how its page describes that."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from rexgot.dialogue import one_line
from rexgot.export.columns import Export, Prediction
from rexgot.export.own_columns import apart
from rexgot.option import name_of

_BY_NAME = "probabilities_by_name"
_MEANINGS = {
    "index": "The question's place in the list, from 0.",
    "id": "The id that was sent.",
    "answer": "The places of the selected options, from 0. Null if the question failed.",
    "tags": "The names of the selected options.",
    "parents": "The parents of the selected tags. Left out if the tags have none.",
    "probabilities": "For each option in order, the probability that it is right.",
    _BY_NAME: "The same probabilities under the options' names. Null if two options have the same name.",
    "confidence": "The probability that the whole answer is right.",
    "review": "Whether a person should check the answer.",
    "error": "Why the question got no answer.",
    "warnings": "What may mislead about this answer.",
    "unparsed": "How many paths gave a reply that could not be read.",
    "question_key": "A hash of what was asked.",
    "graph": "How the answer was reached.",
}


class Refusal(BaseModel):
    """Why a request got no answer."""

    detail: str = Field(description="One line with the cause and the fix.")


class Tag(BaseModel):
    """One of the options that the server offers for a request that has none of its own."""

    name: str
    description: str = Field(description="The text that the model reads.")
    parent: str | None

    @classmethod
    def of(cls, option: str) -> "Tag":
        return cls(name=name_of(option), description=str(option), parent=getattr(option, "parent", None))


def reply_for(prediction: Prediction, export: Export) -> dict[str, Any]:
    """A line of `rexgot predict`, with the probabilities by name as well."""
    fields = export.fields(prediction)
    fields = {apart(name, _BY_NAME.__eq__, fields): value for name, value in fields.items()}
    return fields | {_BY_NAME: _by_name(prediction)}


def _by_name(prediction: Prediction) -> dict[str, float] | None:
    if prediction.question is None or prediction.probabilities is None:
        return None
    named = dict(zip(prediction.question.names, prediction.probabilities, strict=True))
    return named if len(named) == len(prediction.probabilities) else None


def answer_model(export: Export, options: list[str]) -> type[BaseModel]:
    """The schema of `reply_for`. Its example shows these options."""
    types: dict[str, Any] = {name: field.annotation for name, field in Prediction.model_fields.items()}
    types[_BY_NAME] = dict[str, float] | None
    names = [name_of(option) for option in options] or ["A delivery is late."]
    examples: dict[str, list[Any]] = {"tags": [names[:1]], _BY_NAME: [dict.fromkeys(names, 0.5)]}
    fields: dict[str, Any] = {
        name: (types.get(name, Any), Field(description=_MEANINGS.get(name), examples=examples.get(name)))
        for name in reply_for(Prediction(index=0), export)
    }
    fields["parents"] = list[str], Field(default_factory=list, description=_MEANINGS["parents"])
    about = "The answer to one question. Any other field of the question comes back too."
    return create_model("Answer", __doc__=about, __config__=ConfigDict(extra="allow"), **fields)


def introduction(question: str | None, options: list[str]) -> str:
    """The top of the page, in Markdown. The user's text is in indented blocks, which are shown as they are."""
    paragraphs = ["Answers select-all-that-apply questions about a dialogue."]
    if question:
        paragraphs += ["Unless a request has its own, the question is:", f"    {one_line(question)}"]
    if options:
        lines = [f"    {one_line(_described(option))}" for option in options]
        paragraphs += ["Unless a request has its own `options`, the tags are:", "\n".join(lines)]
    return "\n\n".join(paragraphs)


def _described(option: str) -> str:
    description = getattr(option, "description", "")
    return f"{name_of(option)}: {description}" if description else name_of(option)
