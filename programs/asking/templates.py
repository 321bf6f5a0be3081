"""A prompt template, and filling it from a signature's fields."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dspy
from pydantic import BaseModel, ConfigDict, Field

from rexgot.dialogue import one_line, turns_near
from rexgot.errors import InputError
from rexgot.lm.adapter import as_prose, describe_field
from rexgot.programs.asking.forms import options_in
from rexgot.question import INPUT_FIELDS, LETTERS
from rexgot.signatures import Verdict

_STOCK_INPUTS = (*INPUT_FIELDS, "option", "exclusions", "analysis", "right")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Template(BaseModel):
    """One way to ask. Fits know it by its name, so a new text takes a new one.

    Attributes:
        text: Holds input fields in braces. An input that was added to the signature, and is not there, comes first.
        ending: Follows the text once for each `{option}`. The text is read once, and no ending sees another.
        prefix: Words that the reply is made to begin with.
        closing: For a model whose reply cannot be begun: the request's last line, which the prefix then precedes.
        rationale: A text under which the model first writes a `{rationale}` for the prefix.
        adapted: Whether it is asked of the profile's adapter.
        refines: After a one-pass step, it reads at most this many options, and corrects their scores.
        shots: Of `few_shot`'s questions, it shows this many of the nearest, and all teach the rule. None shows all.
        window: Show only this many turns on each side of the target, if there is one.
        reverse: Show the options last to first, which offsets the letter bias of a step that does not.
        labels: What the reply to a yes-or-no question can begin with, from yes to no.
        against_all: Whether yes is weighed against all the other labels, and not only the last.
        anchor: A label that names no option. Fine-tuning teaches a list to put only its right options above it.
        anchor_lift: Added to the anchor's log-probability, so that an untrained model starts near that.
        bare: Whether a reply gives an option's letter or number without brackets.
        gain: Scales the log-odds of yes.
        single: Whether a written reply names one option only.
        max_tokens: The longest rationale, or reply in prose.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    text: str
    ending: str = ""
    prefix: str = ""
    closing: str = ""
    rationale: str = ""
    adapted: bool = False
    refines: int = 0
    shots: int | None = None
    window: int | None = None
    reverse: bool = False
    labels: list[str] = Field(["yes", "no"], min_length=2)
    against_all: bool = False
    anchor: str = ""
    anchor_lift: float = 0.0
    bare: bool = False
    gain: float = 1.0
    single: bool = False
    max_tokens: int = 48
    turn_separator: str = "\n"

    def fill(self, signature: type[dspy.Signature], inputs: Mapping[str, Any]) -> str:
        given = {name: inputs[name] for name in signature.input_fields if inputs.get(name) is not None}
        shown = set(_PLACEHOLDER.findall(self.text))
        added = [name for name in given if name not in (*_STOCK_INPUTS, *shown)]
        lines = [f"{describe_field(signature, name)}: {as_prose(given[name])}" for name in added]
        derived = self._derived(inputs)
        values = {name: as_prose(value) for name, value in given.items() if name in shown and name not in derived}
        return "\n".join([*lines, filled(self.text, values | derived)])

    def _derived(self, inputs: Mapping[str, Any]) -> dict[str, str]:
        target, options = one_line(inputs.get("target") or ""), [one_line(option) for option in options_in(inputs)]
        turns = turns_near(inputs["dialogue"], target, self.window if target else None)
        question = one_line(inputs["question"])
        return {
            "dialogue": self.turn_separator.join(map(one_line, turns)),
            "target": target or ("the whole dialogue" if "{dialogue}" in self.text else one_line(" ".join(turns))),
            "target_line": f"\nTarget: {target}" if target and not (len(turns) == 1 and target in turns[0]) else "",
            "question_on_target": _quote_target(question, target) if target else question,
            "options": "\n".join(f"({LETTERS[index]}) {option}" for index, option in enumerate(options)),
            "dotted_options": "\n".join(f"{LETTERS[index]}. {option}" for index, option in enumerate(options)),
            "numbered_options": " ".join(f"({index}) {option}" for index, option in enumerate(options)),
            "option_texts": "\n".join(f"- {option}" for option in options),
            "rationale": inputs.get("rationale", ""),
            "exclusions": _paragraph(inputs.get("exclusions"), _describe_exclusions),
            "analysis": _paragraph(inputs.get("analysis"), _describe_analysis),
        }


class StepTemplates(BaseModel):
    """One step's templates in a profile.

    Attributes:
        instructions: What the templates already say. A signature's instructions are added only if they differ.
        written: Under this the model writes its verdicts in prose.
        several: The same for a yes-or-no step that judges several options of a long list at once.
        reasoned: Under this it writes only its reason, after which its verdict is read from the logits.
        scored: The templates that scored reasoning can read. Without any, the step is always written.
        schedule: The names of those that successive samples read. By default, each reads the first.
        taught: The name of the one that fine-tuning teaches, if not the first.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    instructions: str = ""
    written: Template | None = None
    several: Template | None = None
    reasoned: Template | None = None
    scored: list[Template] = []
    schedule: list[list[str]] = []
    taught: str | None = None

    def named(self, name: str | int | None) -> Template:
        """A scored template by its name or its place; the first for None."""
        known = self.scored or [each for each in (self.written,) if each]
        for place, template in enumerate(known):
            if name in (place, template.name, None):
                return template
        raise InputError(f"unknown template {name!r}; use one of {', '.join(each.name for each in known)}")


def filled(text: str, values: Mapping[str, str]) -> str:
    try:
        return _PLACEHOLDER.sub(lambda match: values[match[1]], text)
    except KeyError as error:
        raise InputError(f"a template asks for {error}, which is no input of its step; correct it") from None


def _quote_target(question: str, target: str) -> str:
    quoted, count = re.subn(r"\b(?:the )?target\b(?=\s*\??$)", lambda _: f'"{target}"', question)
    return quoted if count else f'About "{target}": {question}'


def _paragraph(verdicts: Any, describe: Callable[[Sequence[Verdict]], str]) -> str:
    return describe([*map(Verdict.model_validate, verdicts)]) + "\n" if verdicts else ""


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
