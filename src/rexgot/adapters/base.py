"""What the adapters that fill a template share: turning a signature and its demonstrations into a prompt."""

from collections.abc import Sequence
from typing import Any

import dspy
from dspy.adapters import Prompt
from dspy.utils.exceptions import AdapterParseError

from rexgot.adapters import replies
from rexgot.adapters.budget import within_budget
from rexgot.adapters.forms import Form, form_of, options_in
from rexgot.adapters.template import Template
from rexgot.lm import calls
from rexgot.lm.adapter import BlockingCall, Fields, Signature
from rexgot.lm.model import fits


class TemplateAdapter(BlockingCall, dspy.Adapter):
    """Asks `template` about `options`. `implied` are instructions that the template already says."""

    as_prompt = staticmethod(calls.plain_prompt)

    def __init__(self, template: Template, implied: str, options: Sequence[str]) -> None:
        super().__init__()
        self.template, self.implied, self.options = template, implied, options

    def format(self, signature: Signature, demos: list[Any], inputs: Fields) -> Prompt:
        examples = []
        for demo in demos:
            form = form_of(signature)
            right = form and form.verdicts(demo.get(form.field), options_in(demo))
            if form and right and (reply := self.reply(form, demo, right)):
                examples.append((self.template.fill(signature, demo), reply))
        instructions = "" if signature.instructions == self.implied else signature.instructions
        return self.as_prompt(self.template.fill(signature, inputs), instructions, examples)

    def parse(self, signature: Signature, completion: str) -> Fields:
        return read_reply(signature, completion, self.options)

    def reply(self, form: Form, demo: Fields, right: Sequence[bool]) -> str:
        """How a demonstration with these verdicts is answered; empty to leave it out."""
        raise NotImplementedError

    def written(self, name: object) -> str:
        """An option's letter or number, as a reply gives it."""
        return str(name) if self.template.bare else f"({name})"

    def prompt(self, lm: dspy.BaseLM, signature: Signature, demos: list[Any], inputs: Fields) -> Prompt:
        """The formatted prompt, cut to the model's input budget."""
        if fits(lm, calls.text_of(prompt := self.format(signature, demos, inputs))):
            return prompt
        cut = within_budget(lm, lambda *fields: calls.text_of(self.format(signature, *fields)), demos, inputs)
        return self.format(signature, *cut)


def read_reply(signature: Signature, reply: str, options: Sequence[str]) -> Fields:
    """The typed outputs that a reply in prose states."""
    reply, form = replies.without_thinking(reply), form_of(signature)
    if form is None:
        return with_reason(signature, replies.reason_in(reply))
    if (right := form.read(reply, options)) is None:
        raise AdapterParseError("rexgot", signature, reply)
    return with_reason(signature, replies.reason_in(reply)) | {form.field: form.as_output(options, right)}


def with_reason(signature: Signature, reason: str) -> Fields:
    """`reason` as our own output, and as that of a `dspy.ChainOfThought`."""
    return {"reason": reason} | ({"reasoning": reason} if "reasoning" in signature.output_fields else {})
