"""Flan-T5 as a DSPy back end: any signature becomes plain prose, and a choice is read from the logits."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args, get_origin

import dspy
from dspy.adapters import Prompt
from dspy.adapters.utils import parse_value
from dspy.utils.exceptions import AdapterParseError
from pydantic_core import to_jsonable_python

from rexgot.errors import QuestionError
from rexgot.lm import calls, usage
from rexgot.lm.model import fits, input_budget, is_local

Signature = type[dspy.Signature]
Fields = dict[str, Any]


class BlockingCall:
    """Gives an adapter its `acall`, by running `__call__` in a thread."""

    __call__: Callable[..., list[Fields]]

    async def acall(self, *arguments: Any, **named: Any) -> list[Fields]:
        return await asyncio.to_thread(self, *arguments, **named)


class PlainAdapter(BlockingCall, dspy.Adapter):
    """For models that cannot tokenize the tags and braces of DSPy's own adapters.

    Each output takes one request, which shows the outputs before it. A `bool` or `Literal` is the likeliest of its
    values, so it cannot fail to parse. Any other type is written.
    """

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> list[Fields]:
        count, seed = lm_kwargs.get("n") or 1, lm_kwargs.get("seed") or 0
        configs = [lm_kwargs | {"n": 1, "seed": seed + index} for index in range(count)] if count > 1 else [lm_kwargs]
        return [self._complete(lm, config, signature, demos, inputs) for config in configs]

    def format(self, signature: Signature, demos: list[Any], inputs: Fields) -> Prompt:
        """Asks for the first output that `inputs` does not hold yet."""
        name = next(name for name in signature.output_fields if name not in inputs)
        shown = [demo for demo in demos if demo.get(name) is not None]
        examples = [(_request(signature, name, demo), as_prose(demo[name])) for demo in shown]
        return calls.plain_prompt(_request(signature, name, inputs), _instructions(signature), examples)

    def parse(self, signature: Signature, completion: str, name: str = "") -> Fields:
        """Reads the output `name`, by default the first."""
        name = name or next(iter(signature.output_fields))
        annotation = signature.output_fields[name].annotation
        try:
            return {name: _choices(annotation)[completion]}
        except KeyError:
            pass
        try:
            return {name: parse_value(completion, annotation)}
        except ValueError as error:
            raise AdapterParseError(type(self).__name__, signature, completion) from error

    def _complete(
        self, lm: dspy.BaseLM, config: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> Fields:
        given, outputs = {name: inputs[name] for name in signature.input_fields if name in inputs}, Fields()
        for name, field in signature.output_fields.items():
            prompt = self._within_budget(lm, signature, demos, given | outputs)
            if labels := list(_choices(field.annotation)):
                (logprobs,) = calls.score(lm, prompt, labels, [""], config)
                text = labels[logprobs.index(max(logprobs))]
            else:
                text = calls.write(lm, prompt, config).text
            outputs |= self.parse(signature, text, name)
        return outputs

    def _within_budget(self, lm: dspy.BaseLM, signature: Signature, demos: list[Any], inputs: Fields) -> Prompt:
        shown = fitting_demos(lm, lambda some: calls.text_of(self.format(signature, some, inputs)), demos)
        if shown is None:
            raise QuestionError(f"the inputs alone exceed {input_budget(lm)} tokens; raise max_input_tokens")
        return self.format(signature, shown, inputs)


class DefaultAdapter(dspy.XMLAdapter):
    """DSPy's default adapter, except that a local model gets `PlainAdapter`."""

    def __init__(self) -> None:
        super().__init__(use_native_function_calling=True)

    def __call__(self, lm: dspy.BaseLM, *arguments: Any, **named: Any) -> list[Fields]:
        call = PlainAdapter().__call__ if is_local(lm) else super().__call__
        return call(lm, *arguments, **named)

    async def acall(self, lm: dspy.BaseLM, *arguments: Any, **named: Any) -> list[Fields]:
        call = PlainAdapter().acall if is_local(lm) else super().acall
        return await call(lm, *arguments, **named)


def fitting_demos(lm: dspy.BaseLM, render: Callable[[list[Any]], str], demos: list[Any]) -> list[Any] | None:
    """The first demonstrations that fit the input budget; None if the prompt is too long without any."""
    for shown in range(len(demos), -1, -1):
        if fits(lm, render(demos[:shown])):
            return demos[:shown]
        if shown:
            usage.warn(f"demonstrations were left out to fit {input_budget(lm)} tokens")
    return None


def callers_adapter() -> dspy.Adapter | None:
    """The adapter that the caller has set, if any."""
    return None if isinstance(dspy.settings.adapter, DefaultAdapter) else dspy.settings.adapter


def as_prose(value: Any) -> str:
    """A field's value on one line, without the braces and brackets of JSON."""
    value = to_jsonable_python(value, serialize_unknown=True)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {as_prose(each)}" for key, each in value.items())
    if isinstance(value, list):
        return " | ".join(map(as_prose, value))
    return " ".join(str(value).split())


def describe_field(signature: Signature, name: str) -> str:
    """A field's name in words, with its description if it has one."""
    description = signature.fields[name].json_schema_extra["desc"]
    title = name.replace("_", " ").capitalize()
    return f"{title} ({description})" if description and not description.startswith("${") else title


def _choices(annotation: Any) -> dict[str, Any]:
    values = (True, False) if annotation is bool else get_args(annotation) if get_origin(annotation) is Literal else ()
    return {as_prose(value): value for value in values}


def _instructions(signature: Signature) -> str:
    # What DSPy writes for a signature without a docstring only lists the fields.
    return "" if signature.instructions.startswith("Given the fields `") else str(signature.instructions)


def _request(signature: Signature, name: str, values: Mapping[str, Any]) -> str:
    names = list(signature.fields)
    known = [each for each in names[: names.index(name)] if values.get(each) is not None]
    lines = [f"{describe_field(signature, each)}: {as_prose(values[each])}" for each in known]
    if choices := _choices(signature.output_fields[name].annotation):
        return "\n".join(
            [*lines, f"{describe_field(signature, name)}?", "OPTIONS:", *(f"- {each}" for each in choices)]
        )
    return "\n".join([*lines, f"{describe_field(signature, name)}:"])
