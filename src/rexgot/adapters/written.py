"""The adapters of written reasoning. Each asks once more if a reply gives no verdict."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import dspy
from dspy.adapters import Prompt
from dspy.lm15 import Message
from dspy.utils.exceptions import AdapterParseError

from rexgot.adapters import replies
from rexgot.adapters.base import TemplateAdapter, read_reply, with_reason
from rexgot.adapters.budget import within_budget
from rexgot.adapters.forms import Form, form_of, options_in
from rexgot.adapters.template import Template
from rexgot.dialogue import one_line
from rexgot.lm import calls
from rexgot.lm.adapter import BlockingCall, Fields, Signature

_VERDICT_TOKENS = 16


class ProseAdapter(TemplateAdapter):
    """For a local model: the template's prompt, and a reply that ends with `Answer:`."""

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> list[Fields]:
        prompt, form = self.prompt(lm, signature, demos, inputs), form_of(signature)
        reply = calls.write(lm, prompt, calls.token_limit(lm, self.template.max_tokens) | lm_kwargs)
        # Letters in an unfinished reason are options under discussion, not an answer.
        if not (reply.cut and form and form.kind == "letters" and not replies.has_answer_line(reply.text)):
            with suppress(AdapterParseError):
                return [self.parse(signature, reply.text) | {"cut": reply.cut}]
        again = f"{calls.text_of(prompt)}\nReasoning so far: {reply.text}\nNow give the final answer only."
        reason = with_reason(signature, replies.reason_in(reply.text))
        return [self.parse(signature, self.verdict(lm, calls.plain_prompt(again), form)) | reason | {"cut": reply.cut}]

    def verdict(self, lm: dspy.BaseLM, prompt: Prompt, form: Form | None) -> str:
        return calls.write(lm, prompt, {"max_tokens": _VERDICT_TOKENS, "temperature": 0.0}).text

    def reply(self, form: Form, demo: Fields, right: Sequence[bool]) -> str:
        if form.kind == "texts":
            return " | ".join(map(one_line, form.as_output(options_in(demo), right))) or "none"
        if form.kind == "yes/no":
            answer = "yes" if right[0] else "no"
        else:
            names = form.as_output(options_in(demo), right)[: 1 if self.template.single else None]
            answer = ", ".join(map(self.written, names)) or "none"
        return f"{one_line(demo['reason'])}\nAnswer: {answer}" if demo.get("reason") else answer


class ConstrainedAdapter(ProseAdapter):
    """When it has to ask again, it takes the likeliest of the replies that it can read."""

    def verdict(self, lm: dspy.BaseLM, prompt: Prompt, form: Form | None) -> str:
        assert form, "only a verdict is asked for again"
        if form.kind == "yes/no":
            labels = ["yes", "no"]
        else:
            name = one_line if form.kind == "texts" else self.written
            labels = [*map(name, form.names(self.options)), "none"]
        (logprobs,) = calls.score(lm, prompt, labels, [""])
        return labels[logprobs.index(max(logprobs))]


class TypedAdapter(BlockingCall, dspy.XMLAdapter):
    """For a chat model: DSPy's default prompt and typed outputs. If that fails, it asks in prose."""

    def __init__(self, template: Template, implied: str, options: Sequence[str]) -> None:
        # DSPy's fallback would repair broken JSON, and so guess.
        super().__init__(use_json_adapter_fallback=False)
        self.single, self.options = template.single, options
        self.prose = ProseAdapter(template, "", options)
        self.prose.as_prompt = calls.chat_prompt

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> list[Fields]:
        form, config = form_of(signature), calls.token_limit(lm, calls.CHAT_TOKENS) | lm_kwargs
        if form and self.single:
            demos = [{**demo, form.field: demo[form.field][:1]} for demo in demos]
        system = self.format_system_message(signature)
        demos, inputs = within_budget(lm, lambda *fields: system + json.dumps(fields, default=str), demos, inputs)
        prompt = self.format(signature, demos, inputs)
        reply = calls.write(lm, prompt, config)
        with suppress(AdapterParseError):
            if reply.cut and form:
                return [self._conclude(lm, config, signature, prompt, reply.text)]
            return [self.parse(signature, reply.text) | {"cut": reply.cut}]
        # A model that cannot keep to tags often can to prose.
        reply = calls.write(lm, self.prose.prompt(lm, signature, demos, inputs), config)
        if reply.cut:
            raise AdapterParseError(type(self).__name__, signature, reply.text)
        return [self.prose.parse(signature, reply.text)]

    def _conclude(
        self, lm: dspy.BaseLM, config: Fields, signature: Signature, prompt: Prompt, unfinished: str
    ) -> Fields:
        """Ask for the verdict that a reason cut off at the token limit never reached."""
        again = f"Now give <{list(signature.output_fields)[-1]}> alone, in the format that was asked for."
        turns = (*prompt.messages, Message.assistant(unfinished or "..."), Message.user(again))
        verdict = calls.write(lm, replace(prompt, messages=turns), config)
        outputs = self.parse(signature, "" if verdict.cut else verdict.text)
        return outputs | with_reason(signature, _reason(unfinished)) | {"cut": True}

    def parse(self, signature: Signature, completion: str) -> Fields:
        completion, form = replies.without_thinking(completion), form_of(signature)
        with suppress(AdapterParseError):
            outputs = super().parse(signature, completion)
            if form is None or form.verdicts(outputs[form.field], self.options) is not None:
                return outputs
        if form and len(tagged := re.findall(rf"<{form.field}>(.*?)</{form.field}>", completion, re.DOTALL)) == 1:
            verdict = re.sub(r"</?item>", "\n", tagged[0]).strip() or "none"
            return read_reply(signature, verdict, self.options) | with_reason(signature, _reason(completion))
        return read_reply(signature, completion, self.options)


def _reason(reply: str) -> str:
    reply = replies.without_thinking(reply)
    tagged = re.search(r"<reason>(.*?)(?:</reason>|$)", reply, re.DOTALL)
    return one_line(tagged[1]) if tagged else replies.reason_in(re.sub(r"<(\w+)>.*</\1>", "", reply, flags=re.DOTALL))
