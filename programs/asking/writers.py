"""The DSPy adapters of written reasoning. Each asks once more if a reply gives no verdict."""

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
from pydantic_core import to_jsonable_python

from rexgot.dialogue import one_line
from rexgot.lm.adapter import Fields, SamplingAdapter, Signature, fitting_prompt, likeliest
from rexgot.lm.backends import CHAT_TOKENS, Backend, text_of
from rexgot.programs.asking import replies
from rexgot.programs.asking.forms import Form, form_of, options_in
from rexgot.programs.asking.prompting import TemplateAdapter, Wording, with_reason
from rexgot.programs.asking.templates import Prose


class ProseAdapter(TemplateAdapter[Prose]):
    """The template's prompt, and a reply that ends with `Answer:`. Asked again, the likeliest verdict is taken."""

    def complete(self, config: Fields, signature: Signature, demos: list[Any], inputs: Fields) -> Fields:
        prompt = self.prompt(signature, demos, inputs)
        form = self.form(signature)
        reply = self.backend.write(prompt, config, self.template.max_tokens)
        # Letters in an unfinished reason are options under discussion, not an answer.
        if not (reply.cut and form and form.kind == "letters" and not replies.has_answer_line(reply.text)):
            with suppress(AdapterParseError):
                return self.parse(signature, reply.text) | {"cut": reply.cut}
        assert form, "only a verdict is asked for again"
        names = map(one_line if form.kind == "texts" else self.written, form.names(self.options))
        again = f"{text_of(prompt)}\nReasoning so far: {reply.text}\nNow give the final answer only."
        labels = ["yes", "no"] if form.per_option else [*names, "none"]
        outputs = self.parse(signature, likeliest(self.backend, self.backend.prompt(again), labels))
        return outputs | with_reason(signature, self.reason_in(reply.text)) | {"cut": reply.cut}

    def parse(self, signature: Signature, completion: str) -> Fields:
        return self.read_reply(signature, completion)

    def reply(self, form: Form, demo: Fields, right: Sequence[bool]) -> str:
        if form.kind == "texts":
            return " | ".join(map(one_line, form.as_output(options_in(demo), right))) or "none"
        if form.per_option:
            answer = "yes" if right[0] else "no"
        else:
            names = form.as_output(options_in(demo), right)[: 1 if self.template.names_one else None]
            answer = ", ".join(map(self.written, names)) or "none"
        if not demo.get("reason"):
            return answer
        if not self.template.by_letter:
            return f"{one_line(demo['reason'])}\nAnswer: {answer}"
        return f"{demo['reason']}\n{'Excluded' if form.naming_wrong else 'Answer'}: {answer}"


class TypedAdapter(SamplingAdapter, dspy.XMLAdapter):
    """DSPy's default prompt and typed outputs. If that fails, it asks in prose."""

    def __init__(
        self, backend: Backend, template: Prose, wording: Wording, options: Sequence[str], letters: Sequence[str]
    ) -> None:
        # DSPy's fallback would repair broken JSON, and so guess.
        super().__init__(use_json_adapter_fallback=False)
        self.backend = backend
        self.template = template
        self.options = options
        self.prose = ProseAdapter(backend, template, wording, options, letters)

    def complete(self, config: Fields, signature: Signature, demos: list[Any], inputs: Fields) -> Fields:
        prompt = self.prompt(signature, demos, inputs)
        reply = self.backend.write(prompt, config, CHAT_TOKENS)
        with suppress(AdapterParseError):
            if reply.cut and form_of(signature):
                return self._conclude(config, signature, prompt, reply.text)
            return self.parse(signature, reply.text) | {"cut": reply.cut}
        # A model that cannot keep to tags often can to prose.
        reply = self.backend.write(self.prose.prompt(signature, demos, inputs), config, CHAT_TOKENS)
        if reply.cut:
            raise AdapterParseError(type(self).__name__, signature, reply.text)
        return self.prose.parse(signature, reply.text)

    def prompt(self, signature: Signature, demos: list[Any], inputs: Fields) -> Prompt:
        """The prompt, with the demonstrations that fit."""
        form = form_of(signature)
        if form and self.template.names_one:
            demos = [{**demo, form.field: demo[form.field][:1]} for demo in demos]
        return fitting_prompt(self.backend, lambda some: self.format(signature, some, inputs), demos)

    def format_user_message_content(self, signature: Signature, inputs: Fields, *rest: Any, **named: Any) -> str:
        """A user's text that looks like one of the prompt's tags stays text."""
        tag = re.compile(rf"<(?=\s*/?\s*(?:{'|'.join(signature.fields)}|item|think)\b)", re.IGNORECASE)
        texts = {name: json.dumps(to_jsonable_python(value, serialize_unknown=True)) for name, value in inputs.items()}
        escaped = {name: json.loads(tag.sub("&lt;", text)) for name, text in texts.items() if tag.search(text)}
        return str(super().format_user_message_content(signature, {**inputs, **escaped}, *rest, **named))

    def _conclude(self, config: Fields, signature: Signature, prompt: Prompt, unfinished: str) -> Fields:
        """Ask for the verdict that a reason cut off at the token limit never reached."""
        again = f"Now give <{list(signature.output_fields)[-1]}> alone, in the format that was asked for."
        turns = (*prompt.messages, Message.assistant(unfinished or "..."), Message.user(again))
        verdict = self.backend.write(replace(prompt, messages=turns), config, CHAT_TOKENS)
        outputs = self.parse(signature, "" if verdict.cut else verdict.text)
        return outputs | with_reason(signature, self._reason(unfinished)) | {"cut": True}

    def parse(self, signature: Signature, completion: str) -> Fields:
        completion = replies.without_thinking(completion)
        form = self.prose.form(signature)
        with suppress(AdapterParseError):
            outputs = super().parse(signature, completion)
            if form is None or form.verdicts(outputs[form.field], self.options) is not None:
                return outputs
        if form and len(tagged := re.findall(rf"<{form.field}>(.*?)</{form.field}>", completion, re.DOTALL)) == 1:
            verdict = re.sub(r"</?item>", "\n", tagged[0]).strip() or "none"
            return self.prose.parse(signature, verdict) | with_reason(signature, self._reason(completion))
        return self.prose.parse(signature, completion)

    def _reason(self, reply: str) -> str:
        reply = replies.without_thinking(reply)
        tagged = re.search(r"<reason>(.*?)(?:</reason>|$)", reply, re.DOTALL)
        if not tagged:
            return self.prose.reason_in(re.sub(r"<(\w+)>.*</\1>", "", reply, flags=re.DOTALL))
        return tagged[1].strip() if self.template.by_letter else one_line(tagged[1])
