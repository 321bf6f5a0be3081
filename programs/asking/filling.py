"""Filling a template's placeholders from a signature's inputs. Any input can be one, beside those defined here."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rexgot.dialogue import one_line, turns_near
from rexgot.errors import InputError
from rexgot.lm.adapter import Signature, as_prose, describe_field
from rexgot.programs.asking.forms import form_of, options_in, verdict_inputs
from rexgot.programs.asking.templates import Template
from rexgot.question import INPUT_FIELDS, LETTERS
from rexgot.signatures import Verdict

_BUILT_IN_INPUTS = (*INPUT_FIELDS, "option", "exclusions", "analysis")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def fill(template: Template, signature: Signature, inputs: Mapping[str, Any]) -> str:
    """The request's text. An input that was added to the signature, and that the template lacks, comes first."""
    values = _Values(template, signature, inputs)
    shown = _PLACEHOLDER.findall(template.text)
    text = filled(template.text, {name: values.of(name) for name in shown})
    if "inputs" in shown:
        return text
    added = [name for name in values.given if name not in (*_BUILT_IN_INPUTS, *shown)]
    return "\n".join([*map(values.labelled, added), text])


def filled(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: _required(values, match[1]), text)


def _required(values: Mapping[str, Any], name: str) -> Any:
    if name not in values:
        raise InputError(f"a step's prompt shows {name!r}, which is no input of its signature; add it")
    return values[name]


@dataclass(frozen=True)
class _Values:
    template: Template
    signature: Signature
    inputs: Mapping[str, Any]

    def of(self, placeholder: str) -> str:
        if placeholder in _DERIVED:
            return _DERIVED[placeholder](self)
        return as_prose(_required(self.given, placeholder))

    @cached_property
    def given(self) -> dict[str, Any]:
        return {name: self.inputs[name] for name in self.signature.input_fields if self.inputs.get(name) is not None}

    @cached_property
    def target(self) -> str:
        return one_line(self.inputs.get("target") or "")

    @cached_property
    def turns(self) -> list[str]:
        radius = self.template.turns_around_target if self.target else None
        return turns_near(_required(self.inputs, "dialogue"), self.target, radius)

    def labelled(self, name: str) -> str:
        """An input, after its name and description."""
        value = self.given[name]
        are_verdicts = name in verdict_inputs(self.signature) and not isinstance(value, str)
        text = _describe_by_text(_verdicts(value)) if are_verdicts else as_prose(value)
        return f"{describe_field(self.signature, name)}: {text}"

    def all_inputs(self) -> str:
        """The options are left for the template to place."""
        filled_in = [name for name, value in self.given.items() if value not in ("", [])]
        return "\n".join(self.labelled(name) for name in filled_in if name not in ("option", "options"))

    def output(self) -> str:
        """What the verdict's field asks for. A small model cannot name wrong options, so it is never asked to."""
        form = form_of(self.signature)
        return describe_field(self.signature, form.field) if form and not form.naming_wrong else "The best answer"

    def dialogue(self) -> str:
        return self.template.turn_separator.join(map(one_line, self.turns))

    def target_or_dialogue(self) -> str:
        if self.target:
            return self.target
        return "the whole dialogue" if "{dialogue}" in self.template.text else one_line(" ".join(self.turns))

    def target_line(self) -> str:
        is_the_only_turn = len(self.turns) == 1 and self.target in self.turns[0]
        return f"\nTarget: {self.target}" if self.target and not is_the_only_turn else ""

    def question_on_target(self) -> str:
        question = one_line(_required(self.inputs, "question"))
        if not self.target:
            return question
        quoted, count = re.subn(r"\b(?:the )?target\b(?=\s*\??$)", lambda _: f'"{self.target}"', question)
        return quoted if count else f'About "{self.target}": {question}'

    def listed(self, pattern: str, separator: str = "\n") -> str:
        form = form_of(self.signature)
        letters = form.lettered_as(self.inputs).letters if form else LETTERS
        options = enumerate(map(self.template.shown, options_in(self.inputs)))
        return separator.join(pattern.format(letter=letters[at], number=at, text=text) for at, text in options)

    def paragraph(self, name: str, heading: str, describe: Callable[[Sequence[Verdict]], str]) -> str:
        """Verdicts that were put into lines already go under the `heading`."""
        verdicts = self.inputs.get(name)
        if not verdicts:
            return ""
        return f"{heading}\n{verdicts}\n" if isinstance(verdicts, str) else describe(_verdicts(verdicts)) + "\n"


def _verdicts(given: Sequence[Any]) -> list[Verdict]:
    """A loaded demonstration holds them as dicts."""
    return [Verdict.model_validate(each) for each in given]


def _describe_exclusions(verdicts: Sequence[Verdict]) -> str:
    excluded = [f'({LETTERS[at]}) "{one_line(each.option)}"' for at, each in enumerate(verdicts) if not each.right]
    reasons = " ".join(each.reason for each in verdicts if each.reason)
    return f"Excluded so far: {', '.join(excluded) or 'none'}. {reasons}".strip()


def _describe_analysis(verdicts: Sequence[Verdict]) -> str:
    lines = [f"({LETTERS[index]}) is {_judgement(verdict)}" for index, verdict in enumerate(verdicts)]
    return "\n".join(["Analysis:", *lines])


def _describe_by_text(verdicts: Sequence[Verdict]) -> str:
    return " ".join(f'"{one_line(verdict.option)}" is {_judgement(verdict)}' for verdict in verdicts)


def _judgement(verdict: Verdict) -> str:
    return f"{'reasonable' if verdict.right else 'unreasonable'}. {verdict.reason}".strip()


_DERIVED: dict[str, Callable[[_Values], str]] = {
    "inputs": _Values.all_inputs,
    "output": _Values.output,
    "dialogue": _Values.dialogue,
    "target": _Values.target_or_dialogue,
    "target_line": _Values.target_line,
    "question_on_target": _Values.question_on_target,
    "option": lambda values: values.template.shown(_required(values.given, "option")),
    "options": lambda values: values.listed("({letter}) {text}"),
    "dotted_options": lambda values: values.listed("{letter}. {text}"),
    "numbered_options": lambda values: values.listed("({number}) {text}", separator=" "),
    "option_texts": lambda values: values.listed("- {text}"),
    "rationale": lambda values: values.inputs.get("rationale", ""),
    "exclusions": lambda values: values.paragraph("exclusions", "Excluded so far:", _describe_exclusions),
    "analysis": lambda values: values.paragraph("analysis", "Analysis:", _describe_analysis),
}
