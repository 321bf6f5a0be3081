"""What the adapters that fill a template share: turning a signature and its demonstrations into a prompt."""

from collections.abc import Iterator, Sequence
from typing import Any

import dspy
from dspy.adapters import Prompt

from rexgot.lm.adapter import Fields, SamplingAdapter, Signature, fitting_prompt
from rexgot.lm.backends import Backend
from rexgot.programs.asking.forms import Form, form_of, options_in
from rexgot.programs.asking.templates import Template


class TemplateAdapter(SamplingAdapter, dspy.Adapter):
    """Asks `template` about `options`. `implied` are instructions that the template already says."""

    def __init__(self, backend: Backend, template: Template, implied: str, options: Sequence[str]) -> None:
        super().__init__()
        self.backend, self.template, self.implied, self.options = backend, template, implied, options

    def format(self, signature: Signature, demos: list[Any], inputs: Fields) -> Prompt:
        instructions = "" if signature.instructions == self.implied else signature.instructions
        return self.backend.prompt(
            self.template.fill(signature, inputs), instructions, [*self.examples(signature, demos)]
        )

    def examples(self, signature: Signature, demos: list[Any]) -> Iterator[tuple[str, str]]:
        """Each demonstration's request and reply."""
        for demo in demos:
            form = form_of(signature)
            right = form and form.verdicts(demo.get(form.field), options_in(demo))
            if form and right and (reply := self.reply(form, demo, right)):
                yield self.template.fill(signature, demo), reply

    def reply(self, form: Form, demo: Fields, right: Sequence[bool]) -> str:
        """How a demonstration with these verdicts is answered; empty to leave it out."""
        raise NotImplementedError

    def written(self, name: object) -> str:
        """An option's letter or number, as a reply gives it."""
        return str(name) if self.template.bare else f"({name})"

    def prompt(self, signature: Signature, demos: list[Any], inputs: Fields) -> Prompt:
        """The prompt, with the demonstrations that fit."""
        rest = max(self.options, key=len) if self.template.ending else ""
        return fitting_prompt(self.backend, lambda some: self.format(signature, some, inputs), demos, rest)


def with_reason(signature: Signature, reason: str) -> Fields:
    """`reason` as our own output, and as that of a `dspy.ChainOfThought`."""
    return {"reason": reason} | ({"reasoning": reason} if "reasoning" in signature.output_fields else {})
