"""A prompt template for Flan-T5, and filling it from a signature's fields."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import dspy
from pydantic import BaseModel, ConfigDict, Field

from rexgot.adapters.forms import options_in
from rexgot.dialogue import one_line, turns_near
from rexgot.errors import InputError
from rexgot.lm.adapter import as_prose, describe_field
from rexgot.question import INPUT_FIELDS, LETTERS
from rexgot.signatures import Verdict
from rexgot.storage import added_field

_STOCK_INPUTS = (*INPUT_FIELDS, "option", "exclusions", "analysis", "right")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Template(BaseModel):
    """One way to ask.

    Attributes:
        text: Holds input fields in braces. An input that was added to the signature, and is not there, comes first.
        prefix: Words that a local model is made to begin its reply with. If they hold `{option}` and the text does
            not, all options share one pass of the encoder.
        rationale: A text under which the model first writes a `{rationale}` for the prefix.
        window: Show only this many turns on each side of the target, if there is one.
        reverse: Show the options last to first, which offsets the letter bias of a step that does not.
        labels: What a local model's reply to a yes-or-no question can begin with, from yes to no.
        against_all: Whether yes is weighed against all the other labels, and not only the last.
        anchor: A label that names no option. Fine-tuning teaches a list to put only its right options above it.
        anchor_lift: Added to the anchor's log-probability, so that an untrained model starts near that.
        bare: Whether a reply gives an option's number without brackets.
        gain: Scales a local model's log-odds.
        single: Whether a written reply names one option only.
        max_tokens: The longest written reply of a local model.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    text: str
    prefix: str = ""
    rationale: str = ""
    window: int | None = None
    reverse: bool = False
    labels: list[str] = Field(["yes", "no"], min_length=2)
    against_all: bool = False
    anchor: str = added_field("")
    anchor_lift: float = added_field(0.0)
    bare: bool = added_field(False)
    gain: float = 1.0
    single: bool = False
    max_tokens: int = 48
    turn_separator: str = "\n"

    def fill(self, signature: type[dspy.Signature], inputs: Mapping[str, Any]) -> str:
        given = {name: inputs[name] for name in signature.input_fields if inputs.get(name) is not None}
        added = [name for name in given if name not in _STOCK_INPUTS and f"{{{name}}}" not in self.text]
        lines = [f"{describe_field(signature, name)}: {as_prose(given[name])}" for name in added]
        values = {name: as_prose(value) for name, value in given.items() if f"{{{name}}}" in self.text} | self._derived(
            inputs
        )
        return "\n".join([*lines, filled(self.text, values)])

    def _derived(self, inputs: Mapping[str, Any]) -> dict[str, str]:
        target, options = inputs.get("target") or "", [one_line(option) for option in options_in(inputs)]
        turns = turns_near(inputs["dialogue"], target, self.window if target else None)
        # Without a target, the question is about the whole dialogue.
        shown = one_line(target or ("the whole dialogue" if "{dialogue}" in self.text else " ".join(turns)))
        question = one_line(inputs["question"])
        return {
            "dialogue": self.turn_separator.join(map(one_line, turns)),
            "target": shown,
            "question_on_target": _quote_target(question, shown) if target else question,
            "options": "\n".join(f"({LETTERS[index]}) {option}" for index, option in enumerate(options)),
            "numbered_options": " ".join(f"({index}) {option}" for index, option in enumerate(options)),
            "option_texts": "\n".join(f"- {option}" for option in options),
            "rationale": inputs.get("rationale", ""),
            "exclusions": _paragraph(inputs.get("exclusions"), _describe_exclusions),
            "analysis": _paragraph(inputs.get("analysis"), _describe_analysis),
        }


class StepTemplates(BaseModel):
    """A step's templates, as a saved program holds them.

    Attributes:
        instructions: What the templates already say. A signature's instructions are added only if they differ.
        reasoned: Under this a local model writes its reason, after which its verdict is read from the logits.
        scored: The templates that scored reasoning can read. Without any, the step is always written.
        rota: The names of those that successive samples read.
        taught: The name of the one that fine-tuning teaches.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    instructions: str
    written: Template
    reasoned: Template | None = added_field()
    scored: list[Template] = []
    rota: list[list[str]] = Field(default_factory=lambda own: [[each.name] for each in own["scored"]])
    taught: str = Field(default_factory=lambda own: (own["scored"] or [own["written"]])[0].name)

    def named(self, name: str | int) -> Template:
        """A scored template by its name or its place."""
        for place, template in enumerate(self.scored or [self.written]):
            if name in (place, template.name):
                return template
        raise InputError(f"unknown template {name!r}; use one of {', '.join(each.name for each in self.scored)}")


def filled(text: str, values: Mapping[str, str]) -> str:
    try:
        return _PLACEHOLDER.sub(lambda match: values[match[1]], text)
    except KeyError as error:
        raise InputError(f"a template asks for {error}, which is no input of its step; correct it") from None


def _quote_target(question: str, target: str) -> str:
    quoted, count = re.subn(r"\b(?:the )?target\b(?=\s*\??$)", lambda _: f'"{target}"', question)
    return quoted if count else f'About "{target}": {question}'


def _paragraph(verdicts: Any, describe: Any) -> str:
    """A demonstration of format version 1 holds its verdicts as prose already."""
    if not verdicts:
        return ""
    return (verdicts if isinstance(verdicts, str) else describe([*map(Verdict.model_validate, verdicts)])) + "\n"


def _describe_exclusions(verdicts: Sequence[Verdict]) -> str:
    excluded = [f'({LETTERS[at]}) "{one_line(each.option)}"' for at, each in enumerate(verdicts) if not each.right]
    reasons = " ".join(each.reason for each in verdicts if each.reason)
    return f"Excluded so far: {', '.join(excluded) or 'none'}. {reasons}".strip()


def _describe_analysis(verdicts: Sequence[Verdict]) -> str:
    lines = [
        f"({LETTERS[index]}) is {'reasonable' if each.right else 'unreasonable'}. {each.reason}".strip()
        for index, each in enumerate(verdicts)
    ]
    return "\n".join(["Analysis:", *lines])
