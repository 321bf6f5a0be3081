"""The DSPy adapters of scored reasoning, one for each kind of template. They read a log-odds per option."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from rexgot.lm.adapter import Fields, Signature
from rexgot.lm.backends import Backend, Choice, Reply, backend_of
from rexgot.lm.model import untuned
from rexgot.programs.asking.filling import fill, filled
from rexgot.programs.asking.forms import Form, option_to_show, options_in
from rexgot.programs.asking.prompting import TemplateAdapter, Wording, with_reason
from rexgot.programs.asking.templates import Listed, OnePass, PerOption, Prose, Scoring, Template, YesOrNo
from rexgot.programs.asking.writers import ProseAdapter
from rexgot.question import LETTERS

ScoringKind = TypeVar("ScoringKind", bound=Scoring)
Logprobs = Sequence[Sequence[float]]
"""A row for each part of a `Choice`, with a value for each of its labels."""


class Scorer(TemplateAdapter[ScoringKind]):
    """Beside the typed outputs it returns `log_odds`, as DSPy's own adapters return `logprobs`.

    If the model gives no probabilities, its reply is a vote.
    """

    def labels(self, form: Form) -> list[str]:
        """What the reply can go on with."""
        raise NotImplementedError

    def read(self, logprobs: Logprobs) -> Fields:
        """`log_odds`, and for a list `list_logprobs`, with one value for each option that was judged."""
        raise NotImplementedError

    def complete(self, config: Fields, signature: Signature, demos: list[Any], inputs: Fields) -> Fields:
        form = self._form(signature)
        thought = self.think(config, signature, demos, inputs)
        rationale = self.reason_in(thought.text)
        answers = self.backend.choose(self.choice(signature, demos, inputs, rationale), config)
        if form.per_option and len(answers) > 1:
            answers = [answers[self.options.index(inputs["option"])]]
        if answers[0].logprobs is None:
            outputs = self.read_reply(signature, answers[0].text, replace(form, naming_wrong=False))
        else:
            outputs = self.read([answer.logprobs or [] for answer in answers])
            outputs[form.field] = form.as_output(self.options, [each > 0 for each in outputs["log_odds"]])
        return outputs | with_reason(signature, rationale) | {"cut": thought.cut}

    def choice(self, signature: Signature, demos: list[Any], inputs: Fields, rationale: str = "") -> Choice:
        """The request. If it covers every option, the calls for the single options share it."""
        labels = self.labels(self._form(signature))
        if self.template.final_instruction:
            template = self._with_final_instruction(rationale)
            instructed = type(self)(self.backend, template, self.wording, self.options, self.letters)
            return Choice(instructed.prompt(signature, demos, inputs | {"rationale": rationale}), labels)
        prefixes = self._prefixes(inputs.get("option", ""), rationale)
        return Choice(self.prompt(signature, demos, inputs), labels, prefixes)

    def think(self, config: Fields, signature: Signature, demos: list[Any], inputs: Fields) -> Reply:
        """The rationale that the template or a `dspy.ChainOfThought` asks for.

        Training teaches verdicts only, so it comes from the model's own weights.
        """
        text = self.template.rationale_text
        if not text and "reasoning" in signature.output_fields:
            text = self.template.text.removesuffix("Answer:").rstrip() + "\nLet's think step by step."
        if not text:
            return Reply("")
        backend = backend_of(untuned(self.backend.lm))
        template = Prose(**self.template.model_dump(include=set(Template.model_fields)) | {"text": text})
        writer = ProseAdapter(backend, template, self.wording, self.options, self.letters)
        return backend.write(writer.prompt(signature, demos, inputs), config, template.max_tokens)

    def _form(self, signature: Signature) -> Form:
        form = self.form(signature)
        assert form, "only a verdict can be scored"
        return form

    def _with_final_instruction(self, rationale: str) -> ScoringKind:
        template = self.template
        prefix = template.reply_prefix or ("{rationale}" if rationale else "")
        text = "\n".join(filter(None, [template.text, prefix, template.final_instruction]))
        return template.model_copy(update={"text": text, "reply_prefix": ""})

    def _prefixes(self, option: str, rationale: str) -> list[str]:
        prefix = self.template.reply_prefix
        if rationale and "{rationale}" not in prefix:
            prefix = "{rationale} " + (prefix or "So the final answer is")
        one_prompt_serves_all = option and "{option}" not in self.template.text and not rationale
        options = self.options if one_prompt_serves_all else [option]
        return [filled(prefix, {"option": self.template.shown(each), "rationale": rationale}) for each in options]

    def _demonstrated(self, demo: Fields, answer: str) -> str:
        values = {"option": self.template.shown(demo.get("option", "")), "rationale": demo.get("reason") or ""}
        return f"{filled(self.template.reply_prefix, values)} {answer}".strip()


class PerOptionScorer(Scorer[PerOption]):
    def labels(self, form: Form) -> list[str]:
        return self.template.labels

    def read(self, logprobs: Logprobs) -> Fields:
        return {"log_odds": _log_odds_of_yes(self.template, logprobs)}

    def reply(self, form: Form, demo: Fields, right: Sequence[bool]) -> str:
        return self._demonstrated(demo, _label(self.template, right[0]))


class OnePassScorer(Scorer[OnePass]):
    def read(self, logprobs: Logprobs) -> Fields:
        return {"log_odds": _log_odds_of_yes(self.template, logprobs)}

    def choice(self, signature: Signature, demos: list[Any], inputs: Fields, rationale: str = "") -> Choice:
        prompt = self.prompt(signature, demos, inputs, rest=max(self.options, key=len))
        return Choice(prompt, self.template.labels, [self._suffix(option) for option in self.options], ends_prompt=True)

    def examples(self, signature: Signature, demos: list[Any]) -> Iterator[tuple[str, str]]:
        """Each shows one option."""
        form = self._form(signature)
        for place, demo in enumerate(demos):
            options = [demo["option"]] if form.per_option else options_in(demo)
            if right := form.lettered_as(demo).verdicts(demo.get(form.field), options):
                index = option_to_show(right, place)
                request = f"{fill(self.template, signature, demo)} {self._suffix(options[index])}"
                yield request, _label(self.template, right[index])

    def _suffix(self, option: str) -> str:
        return filled(self.template.option_suffix, {"option": self.template.shown(option)})


class ListScorer(Scorer[Listed]):
    def labels(self, form: Form) -> list[str]:
        template = self.template
        names = [self._name(form, index) for index in range(len(self.options))]
        if form.kind != "numbers":
            # A letter's closing bracket tells nothing more, whereas one number may begin another.
            names = [name.removesuffix(")") for name in names]
        is_untuned = self.backend.lm is untuned(self.backend.lm)
        if form.kind == "numbers" and template.bare_names and is_untuned and not template.final_instruction:
            # A model that was not trained on bare numbers puts them in brackets, so either form counts.
            return [*names, *(f"({name})" for name in names)]
        return [*names, template.anchor] if template.anchor else names

    def read(self, logprobs: Logprobs) -> Fields:
        (row,) = logprobs
        if self.template.anchor:
            listed = np.array(row[: len(self.options)])
            zero = row[-1] + self.template.anchor_lift
        else:
            listed = np.logaddexp.reduce(np.reshape(row, (-1, len(self.options))))
            zero = fmean(listed)
        return {"log_odds": (listed - zero).tolist(), "list_logprobs": (listed - np.logaddexp.reduce(listed)).tolist()}

    def reply(self, form: Form, demo: Fields, right: Sequence[bool]) -> str:
        return self._demonstrated(demo, self._name(form, list(right).index(True))) if any(right) else ""

    def _name(self, form: Form, index: int) -> str:
        return self.written(index if form.kind == "numbers" else form.letters[index])


_SCORERS: dict[type[Template], Any] = {PerOption: PerOptionScorer, OnePass: OnePassScorer, Listed: ListScorer}


def scorer_for(
    backend: Backend, template: Template, wording: Wording, options: Sequence[str], letters: Sequence[str] = LETTERS
) -> Scorer[Any]:
    return _SCORERS[type(template)](backend, template, wording, options, letters)


def _log_odds_of_yes(template: YesOrNo, logprobs: Logprobs) -> list[float]:
    def against(row: Sequence[float]) -> float:
        return float(np.logaddexp.reduce(row[1:])) if template.against_all else row[-1]

    return [template.scale * (row[0] - against(row)) for row in logprobs]


def _label(template: YesOrNo, right: bool) -> str:
    return template.labels[0] if right else template.labels[-1]
