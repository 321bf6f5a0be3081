"""The adapters of scored reasoning. Beside the typed outputs they return `log_odds`, which no model is asked for."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import dspy
import numpy as np
from dspy.utils.exceptions import AdapterParseError

from rexgot.adapters import replies
from rexgot.adapters.base import TemplateAdapter, with_reason
from rexgot.adapters.forms import Form, form_of, options_in
from rexgot.adapters.template import Template, filled
from rexgot.adapters.written import ProseAdapter
from rexgot.dialogue import one_line
from rexgot.lm import calls
from rexgot.lm.adapter import Fields, Signature
from rexgot.lm.model import untuned

_CHAT_ENDINGS = {
    "letters": "Reply with the letter of the best option only.",
    "numbers": "Reply with the number of the best option only.",
    "yes/no": "Reply with yes or no only.",
}


class LogitsAdapter(TemplateAdapter):
    """For a local model: reads the probability of yes, or of each option's name as the best answer."""

    rationale_tokens = 0

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> list[Fields]:
        thought = self.think(lm, lm_kwargs, signature, demos, inputs)
        prompt, rationale = self.prompt(lm, signature, demos, inputs), replies.reason_in(thought.text)
        # One request reads every option's prefix, and the options' calls share it.
        own = inputs.get("option", "")
        options = self.options if self.shares_prompt() and own and not rationale else [own]
        prefixes = [self.prefix(option, rationale) for option in options]
        labels = self.labels(signature)
        # A model that was not trained on bare numbers puts them in brackets, so either form counts.
        others = [f"({label})" for label in labels] if self.template.bare and lm is untuned(lm) else []
        logprobs = calls.score(lm, prompt, labels + others, prefixes, lm_kwargs)[options.index(own)]
        if others:
            logprobs = np.logaddexp(logprobs[: len(labels)], logprobs[len(labels) :]).tolist()
        outputs = self.weigh(signature, logprobs, self.template.gain)
        return [outputs | with_reason(signature, rationale) | {"cut": thought.cut}]

    def parse(self, signature: Signature, completion: str) -> Fields:
        """`completion` holds the labels that the model favours, which are those of right options."""
        form = _form(signature)
        right = Form(form.field, form.kind).read(replies.without_thinking(completion), self.options)
        if right is None:
            raise AdapterParseError(type(self).__name__, signature, completion)
        return {form.field: form.as_output(self.options, right)}

    def shares_prompt(self) -> bool:
        return "{option}" not in self.template.text

    def labels(self, signature: Signature) -> list[str]:
        """What the reply can go on with."""
        if (form := _form(signature)).kind == "yes/no":
            return self.template.labels
        # A letter's closing bracket tells nothing more, whereas one number may begin another.
        names = [self.written(name) if form.kind == "numbers" else f"({name}" for name in form.names(self.options)]
        return [*names, self.template.anchor] if self.template.anchor else names

    def prefix(self, option: str, rationale: str) -> str:
        prefix = self.template.prefix
        if rationale and "{rationale}" not in prefix:
            prefix = "{rationale} " + (prefix or "So the final answer is")
        return filled(prefix, {"option": one_line(option), "rationale": rationale})

    def weigh(self, signature: Signature, logprobs: Sequence[float], gain: float = 1.0) -> Fields:
        if (form := _form(signature)).kind == "yes/no":
            against = np.logaddexp.reduce(logprobs[1:]) if self.template.against_all else logprobs[-1]
            log_odds = [gain * float(logprobs[0] - against)]
            return self.parse(signature, "yes" if log_odds[0] > 0 else "no") | {"log_odds": log_odds}
        zero = logprobs[-1] + self.template.anchor_lift if self.template.anchor else fmean(logprobs)
        logprobs = logprobs[: len(self.options)]
        log_odds = [logprob - zero for logprob in logprobs]
        read = {"log_odds": log_odds, "list_logprobs": (logprobs - np.logaddexp.reduce(logprobs)).tolist()}
        favoured = [str(name) for name, value in zip(form.names(self.options), log_odds, strict=True) if value > 0]
        return self.parse(signature, ", ".join(favoured) or "none") | read

    def think(
        self, lm: dspy.BaseLM, lm_kwargs: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> calls.Reply:
        """The rationale that the template or a `dspy.ChainOfThought` asks for.

        Fine-tuning teaches verdicts only, so it comes from the model's own weights.
        """
        text = self.template.rationale
        if not text and "reasoning" in signature.output_fields:
            text = self.template.text.removesuffix("Answer:").rstrip() + "\nLet's think step by step."
        if not text:
            return calls.Reply("")
        writer = ProseAdapter(self.template.model_copy(update={"text": text}), self.implied, self.options)
        writer.as_prompt = self.as_prompt
        config = calls.token_limit(lm, self.rationale_tokens or self.template.max_tokens) | lm_kwargs
        return calls.write(untuned(lm), writer.prompt(lm, signature, demos, inputs), config)

    def reply(self, form: Form, demo: Fields, right: Sequence[bool]) -> str:
        if form.kind == "yes/no":
            answer = "yes" if right[0] else "no"
        elif any(right):
            answer = self.written(form.names(options_in(demo))[list(right).index(True)])
        else:
            return ""
        values = {"option": one_line(demo.get("option", "")), "rationale": demo.get("reason") or ""}
        return f"{filled(self.template.prefix, values)} {answer}".strip()


class LogprobsAdapter(LogitsAdapter):
    """For a chat model: asks for one label, and reads the alternatives to it. Without them, the reply is a vote."""

    as_prompt = staticmethod(calls.chat_prompt)
    rationale_tokens = 256

    def __init__(self, template: Template, implied: str, options: Sequence[str]) -> None:
        super().__init__(template.model_copy(update={"labels": ["yes", "no"], "anchor": ""}), "", options)

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> list[Fields]:
        thought = self.think(lm, lm_kwargs, signature, demos, inputs)
        rationale = replies.reason_in(replies.without_thinking(thought.text))
        # A chat model's reply cannot be begun for it, so the prefix joins the request.
        prefix = self.template.prefix or "{rationale}" * bool(rationale)
        text = "\n".join(filter(None, [self.template.text, prefix, _CHAT_ENDINGS[_form(signature).kind]]))
        asking = LogprobsAdapter(self.template.model_copy(update={"text": text, "prefix": ""}), "", self.options)
        prompt = asking.prompt(lm, signature, demos, inputs | {"rationale": rationale})
        reply = calls.choose(lm, prompt, self.labels(signature), lm_kwargs)
        outputs = self.weigh(signature, reply.logprobs) if reply.logprobs else self.parse(signature, reply.text)
        return [outputs | with_reason(signature, rationale) | {"cut": thought.cut}]

    def shares_prompt(self) -> bool:
        return False


def _form(signature: Signature) -> Form:
    form = form_of(signature)
    assert form, "only a verdict can be scored"
    return form
