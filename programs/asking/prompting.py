"""What the DSPy adapters that fill a template share: turning a signature and its demonstrations into a prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import dspy
from dspy.adapters import Prompt
from dspy.utils.exceptions import AdapterParseError

from rexgot.lm.adapter import Fields, SamplingAdapter, Signature, fitting_prompt, own_instructions
from rexgot.lm.backends import Backend
from rexgot.programs.asking import replies
from rexgot.programs.asking.filling import fill
from rexgot.programs.asking.forms import Form, form_of, options_in
from rexgot.programs.asking.templates import Template
from rexgot.question import LETTERS

TemplateKind = TypeVar("TemplateKind", bound=Template)


class Wording(NamedTuple):
    """What a step's templates say already, and what its signature adds to that.

    Attributes:
        implied: Instructions that need not be shown.
        notes: The field descriptions that the user has changed.
    """

    implied: str = ""
    notes: Sequence[str] = ()

    def instructions(self, signature: Signature) -> str:
        own = own_instructions(signature)
        lines = self.notes if own in ("", self.implied) else [own, *self.notes]
        return "\n".join(lines)


class TemplateAdapter(SamplingAdapter, dspy.Adapter, Generic[TemplateKind]):
    """Asks `template` about `options`, which have these `letters`."""

    def __init__(
        self,
        backend: Backend,
        template: TemplateKind,
        wording: Wording,
        options: Sequence[str],
        letters: Sequence[str] = LETTERS,
    ) -> None:
        super().__init__()
        self.backend = backend
        self.template = template
        self.wording = wording
        self.options = options
        self.letters = letters

    def form(self, signature: Signature) -> Form | None:
        form = form_of(signature)
        return form and replace(form, letters=self.letters)

    def reason_in(self, reply: str) -> str:
        return replies.reason_in(replies.without_thinking(reply), keep_lines=self.template.by_letter)

    def read_reply(self, signature: Signature, reply: str, asked: Form | None = None) -> Fields:
        """The typed outputs that a reply in prose states. `asked` is its form, if not the signature's."""
        reply = replies.without_thinking(reply)
        outputs = with_reason(signature, self.reason_in(reply))
        form = self.form(signature)
        if form is None:
            return outputs
        if (right := (asked or form).read(reply, self.options)) is None:
            raise AdapterParseError("rexgot", signature, reply)
        return outputs | {form.field: form.as_output(self.options, right)}

    def format(self, signature: Signature, demos: list[Any], inputs: Fields) -> Prompt:
        request = fill(self.template, signature, inputs)
        examples = list(self.examples(signature, demos))
        return self.backend.prompt(request, self.wording.instructions(signature), examples)

    def prompt(self, signature: Signature, demos: list[Any], inputs: Fields, rest: str = "") -> Prompt:
        """The prompt, with the demonstrations that fit beside the `rest` of the input."""
        return fitting_prompt(self.backend, lambda some: self.format(signature, some, inputs), demos, rest)

    def examples(self, signature: Signature, demos: list[Any]) -> Iterator[tuple[str, str]]:
        """Each demonstration's request and reply."""
        form = form_of(signature)
        if form is None:
            return
        for demo in demos:
            own = form.lettered_as(demo)
            right = own.verdicts(demo.get(form.field), options_in(demo))
            reply = self.reply(own, demo, right) if right else ""
            if reply:
                yield fill(self.template, signature, demo), reply

    def reply(self, form: Form, demo: Fields, right: Sequence[bool]) -> str:
        """How a demonstration with these verdicts is answered; empty to leave it out."""
        raise NotImplementedError

    def written(self, name: object) -> str:
        """An option's letter or number, as a reply gives it."""
        return str(name) if self.template.bare_names else f"({name})"


def with_reason(signature: Signature, reason: str) -> Fields:
    """`reason` as our own output, and as that of a `dspy.ChainOfThought`."""
    return {"reason": reason} | ({"reasoning": reason} if "reasoning" in signature.output_fields else {})
