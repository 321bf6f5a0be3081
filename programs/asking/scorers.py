"""The `Scorer`, which gives a log-odds per option on any back end."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from rexgot.dialogue import one_line
from rexgot.lm.adapter import Fields, Signature
from rexgot.lm.backends import Backend, Choice, Reply, backend_of
from rexgot.lm.model import untuned
from rexgot.programs.asking import replies
from rexgot.programs.asking.forms import Form, form_of, options_in
from rexgot.programs.asking.prompting import TemplateAdapter, with_reason
from rexgot.programs.asking.templates import filled
from rexgot.programs.asking.writers import ProseAdapter, read_reply


class Scorer(TemplateAdapter):
    """Reads the probability of yes for each option, or of each option's name as the best answer.

    It is a DSPy adapter. Beside the typed outputs it returns `log_odds`, which no model is asked for. If the model
    gives no probabilities, its reply is a vote.
    """

    def complete(self, config: Fields, signature: Signature, demos: list[Any], inputs: Fields) -> Fields:
        thought, form = self.think(config, signature, demos, inputs), _form(signature)
        rationale = replies.reason_in(replies.without_thinking(thought.text))
        choice = self.choice(signature, demos, inputs, rationale)
        answers = self.backend.choose(choice, config)
        if form.kind == "yes/no" and len(answers) > 1:
            answers = [answers[self.options.index(inputs["option"])]]
        if answers[0].logprobs is None:
            outputs = read_reply(signature, answers[0].text, self.options, Form(form.field, form.kind))
        else:
            outputs = self._weighed(form, [each.logprobs or [] for each in answers])
            outputs[form.field] = form.as_output(self.options, [each > 0 for each in outputs["log_odds"]])
        return outputs | with_reason(signature, rationale) | {"cut": thought.cut}

    def choice(self, signature: Signature, demos: list[Any], inputs: Fields, rationale: str = "") -> Choice:
        """The request. If it covers every option, the calls for the single options share it."""
        template, labels, own = self.template, self.labels(_form(signature)), inputs.get("option", "")
        if template.ending:
            endings = [filled(template.ending, {"option": one_line(option)}) for option in self.options]
            return Choice(self.prompt(signature, demos, inputs), labels, endings, ends_prompt=True)
        if template.closing:
            lines = [template.text, template.prefix or "{rationale}" * bool(rationale), template.closing]
            closed = template.model_copy(update={"text": "\n".join(filter(None, lines)), "prefix": ""})
            asking = Scorer(self.backend, closed, self.implied, self.options)
            return Choice(asking.prompt(signature, demos, inputs | {"rationale": rationale}), labels)
        prefix = template.prefix
        if rationale and "{rationale}" not in prefix:
            prefix = "{rationale} " + (prefix or "So the final answer is")
        options = self.options if own and "{option}" not in template.text and not rationale else [own]
        prefixes = [filled(prefix, {"option": one_line(option), "rationale": rationale}) for option in options]
        return Choice(self.prompt(signature, demos, inputs), labels, prefixes)

    def labels(self, form: Form) -> list[str]:
        """What the reply can go on with."""
        template, lm = self.template, self.backend.lm
        if form.kind == "yes/no" or template.ending:
            return template.labels
        # A letter's closing bracket tells nothing more, whereas one number may begin another.
        whole = form.kind == "numbers" or template.bare
        names = [self.written(name) if whole else f"({name}" for name in form.names(self.options)]
        if form.kind == "numbers" and template.bare and lm is untuned(lm) and not template.closing:
            # A model that was not trained on bare numbers puts them in brackets, so either form counts.
            return [*names, *(f"({name})" for name in names)]
        return [*names, template.anchor] if template.anchor else names

    def _weighed(self, form: Form, rows: Sequence[Sequence[float]]) -> Fields:
        template, count = self.template, len(self.options)
        if form.kind == "yes/no" or template.ending:
            against = [np.logaddexp.reduce(row[1:]) if template.against_all else row[-1] for row in rows]
            return {"log_odds": [template.gain * float(row[0] - no) for row, no in zip(rows, against, strict=True)]}
        listed = rows[0][:count] if template.anchor else np.logaddexp.reduce(np.reshape(rows[0], (-1, count))).tolist()
        zero = rows[0][-1] + template.anchor_lift if template.anchor else fmean(listed)
        return {
            "log_odds": [logprob - zero for logprob in listed],
            "list_logprobs": (listed - np.logaddexp.reduce(listed)).tolist(),
        }

    def think(self, config: Fields, signature: Signature, demos: list[Any], inputs: Fields) -> Reply:
        """The rationale that the template or a `dspy.ChainOfThought` asks for.

        Training teaches verdicts only, so it comes from the model's own weights.
        """
        text = self.template.rationale
        if not text and "reasoning" in signature.output_fields:
            text = self.template.text.removesuffix("Answer:").rstrip() + "\nLet's think step by step."
        if not text:
            return Reply("")
        stock: Backend = backend_of(untuned(self.backend.lm))
        writer = ProseAdapter(stock, self.template.model_copy(update={"text": text}), self.implied, self.options)
        return stock.write(writer.prompt(signature, demos, inputs), config, self.template.max_tokens)

    def examples(self, signature: Signature, demos: list[Any]) -> Iterator[tuple[str, str]]:
        """With an ending, each shows one option. They alternate, so that they do not all say yes."""
        if not self.template.ending:
            yield from super().examples(signature, demos)
            return
        form, template = _form(signature), self.template
        for place, demo in enumerate(demos):
            options = [demo["option"]] if form.kind == "yes/no" else options_in(demo)
            if right := form.verdicts(demo.get(form.field), options):
                index = right.index(place % 2 == 0) if (place % 2 == 0) in right else 0
                ending = filled(template.ending, {"option": one_line(options[index])})
                yield f"{template.fill(signature, demo)} {ending}", template.labels[0 if right[index] else -1]

    def reply(self, form: Form, demo: Fields, right: Sequence[bool]) -> str:
        if form.kind == "yes/no":
            answer = self.template.labels[0 if right[0] else -1]
        elif any(right):
            answer = self.written(form.names(options_in(demo))[list(right).index(True)])
        else:
            return ""
        values = {"option": one_line(demo.get("option", "")), "rationale": demo.get("reason") or ""}
        return f"{filled(self.template.prefix, values)} {answer}".strip()


def _form(signature: Signature) -> Form:
    form = form_of(signature)
    assert form, "only a verdict can be scored"
    return form
