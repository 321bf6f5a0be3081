"""Any signature on a local model: it becomes plain prose, and a choice is read from the logits."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, get_args, get_origin

import dspy
from dspy.adapters import Prompt
from dspy.adapters.utils import parse_value
from dspy.utils.exceptions import AdapterParseError
from pydantic_core import to_jsonable_python

from rexgot.errors import QuestionError
from rexgot.lm import usage
from rexgot.lm.backends import Backend, Choice, backend_of, text_of
from rexgot.threads import fan_out

Signature = type[dspy.Signature]
Fields = dict[str, Any]


class SamplingAdapter:
    """Gives an adapter that has `complete` its `n` samples, and its `acall`."""

    def complete(self, config: Fields, signature: Signature, demos: list[Any], inputs: Fields) -> Fields:
        raise NotImplementedError

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> list[Fields]:
        count, seed = lm_kwargs.get("n") or lm.kwargs.get("n") or 1, lm_kwargs.get("seed") or 0
        configs = [lm_kwargs | {"n": 1, "seed": seed + index} for index in range(count)] if count > 1 else [lm_kwargs]
        with backend_of(lm).forgetting_on(AdapterParseError):
            return fan_out(lambda config: self.complete(config, signature, demos, inputs), configs)

    async def acall(self, *arguments: Any, **named: Any) -> list[Fields]:
        return await asyncio.to_thread(self, *arguments, **named)


class PlainAdapter(SamplingAdapter, dspy.Adapter):
    """For models that cannot tokenize the tags and braces of DSPy's own adapters.

    Each output takes one request, which shows the outputs before it. A `bool` or `Literal` is the likeliest of its
    values, so it cannot fail to parse. Any other type is written.
    """

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend

    def format(self, signature: Signature, demos: list[Any], inputs: Fields) -> Prompt:
        """Asks for the first output that `inputs` does not hold yet."""
        name = next(name for name in signature.output_fields if name not in inputs)
        shown = [demo for demo in demos if demo.get(name) is not None]
        examples = [(_request(signature, name, demo), as_prose(demo[name])) for demo in shown]
        return self.backend.prompt(_request(signature, name, inputs), own_instructions(signature), examples)

    def parse(self, signature: Signature, completion: str, name: str = "") -> Fields:
        """Reads the output `name`, by default the first."""
        name = name or next(iter(signature.output_fields))
        annotation = signature.output_fields[name].annotation
        if completion in (choices := _choices(annotation)):
            return {name: choices[completion]}
        try:
            return {name: parse_value(completion, annotation)}
        except ValueError as error:
            raise AdapterParseError(type(self).__name__, signature, completion) from error

    def complete(self, config: Fields, signature: Signature, demos: list[Any], inputs: Fields) -> Fields:
        backend, known = self.backend, {name: inputs[name] for name in signature.input_fields if name in inputs}
        for name, field in signature.output_fields.items():
            prompt = fitting_prompt(backend, partial(self.format, signature, inputs=known), demos)
            labels = list(_choices(field.annotation))
            text = likeliest(backend, prompt, labels) if labels else backend.write(prompt, config).text
            known |= self.parse(signature, text, name)
        return {name: known[name] for name in signature.output_fields}


class DefaultAdapter(dspy.XMLAdapter):
    """DSPy's default adapter, except that a local model gets `PlainAdapter`."""

    def __init__(self) -> None:
        super().__init__(use_native_function_calling=True)

    def __call__(self, lm: dspy.BaseLM, *arguments: Any, **named: Any) -> list[Fields]:
        call = super().__call__ if backend_of(lm).follows_formats else PlainAdapter(backend_of(lm)).__call__
        return call(lm, *arguments, **named)

    async def acall(self, lm: dspy.BaseLM, *arguments: Any, **named: Any) -> list[Fields]:
        call = super().acall if backend_of(lm).follows_formats else PlainAdapter(backend_of(lm)).acall
        return await call(lm, *arguments, **named)


def fitting_prompt(backend: Backend, render: Callable[[list[Any]], Prompt], demos: list[Any], rest: str = "") -> Prompt:
    """The prompt with the first demonstrations that fit the input budget, beside the `rest` of the input."""
    for shown in range(len(demos), -1, -1):
        if backend.fits(text_of(prompt := render(demos[:shown])) + rest):
            return prompt
        if shown:
            usage.warn(f"demonstrations were left out to fit {backend.input_budget} tokens")
    raise QuestionError(f"the inputs alone exceed {backend.input_budget} tokens; raise max_input_tokens")


def likeliest(backend: Backend, prompt: Prompt, labels: list[str]) -> str:
    logprobs = backend.choose(Choice(prompt, labels), {})[0].logprobs or []
    return labels[logprobs.index(max(logprobs))]


def callers_adapter() -> dspy.Adapter | None:
    """The adapter that the caller has set, if any."""
    adapter = dspy.settings.adapter
    return None if isinstance(adapter, DefaultAdapter) else adapter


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


def own_instructions(signature: Signature) -> str:
    """Empty for a signature without a docstring, for which DSPy only lists the fields."""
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
