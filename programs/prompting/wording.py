"""Prompt templates, and filling them in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rexgot.question import LETTERS

Form = Literal["letters", "wrong letters", "numbers", "texts", "yes/no"]


@dataclass(frozen=True)
class Wording:
    """One way to ask.

    Attributes:
        template: Filled with `dialogue`, `target`, `question`, `options`, `option` and the step's own inputs.
        form: What the reply consists of.
        lead: Words that a local model is made to begin its reply with. If they hold `{option}` and the template does
            not, all options share one encoder pass.
        window: Show only this many turns on each side of the target, if there is one.
        reverse: Show the options last to first, which offsets the letter bias of a step that does not.
        thinking: A template under which the model first writes a `{rationale}` for the lead.
        gain: Scales a local model's log-odds to the spread of the step's other wordings.
        single: Whether a written reply names one option only.
        max_tokens: The longest written reply of a local model.
    """

    template: str
    form: Form = "letters"
    lead: str = ""
    window: int | None = None
    reverse: bool = False
    thinking: str = ""
    gain: float = 1.0
    single: bool = False
    max_tokens: int = 48
    turn_separator: str = "\n"

    def asks_each_option(self, can_lead: bool) -> bool:
        """Whether each option takes a call. `can_lead` says that the model's reply can be begun for it."""
        return self.form == "yes/no" and ("{option}" in self.template or not can_lead)

    def labels(self, count: int) -> list[str]:
        """What a scored reply can begin with."""
        if self.form == "yes/no":
            return ["yes", "no"]
        return [f"({index})" if self.form == "numbers" else f"({LETTERS[index]}" for index in range(count)]

    def name(self, index: int) -> str:
        return f"({index if self.form == 'numbers' else LETTERS[index]})"

    def values(self, inputs: Mapping[str, Any], radius: int | None) -> dict[str, str]:
        """The text for each placeholder, with at most `radius` turns on each side of the target."""
        window = self.window if inputs["target"] else None
        radius = min((limit for limit in (radius, window) if limit is not None), default=None)
        turns = turns_near(inputs["dialogue"], inputs["target"], radius)
        # Without a target, the question is about the whole dialogue.
        whole = "the whole dialogue" if "{dialogue}" in self.template else " ".join(turns)
        target, question = one_line(inputs["target"] or whole), one_line(inputs["question"])
        separator = " " if self.form == "numbers" else "\n"
        return {
            **{name: _paragraph(inputs.get(name, "")) for name in ("exclusions", "analysis")},
            "dialogue": self.turn_separator.join(one_line(turn) for turn in turns),
            "target": target,
            "question": question,
            "question_on_target": _quote_target(question, target) if inputs["target"] else question,
            "option_texts": "\n".join(f"- {one_line(option)}" for option in inputs["options"]),
            "options": separator.join(
                f"{self.name(index)} {one_line(option)}" for index, option in enumerate(inputs["options"])
            ),
        }


@dataclass(frozen=True)
class Wordings:
    """A step's prompts: several for scored paths to take in turn, and one for written reasoning."""

    scored: tuple[Wording, ...]
    written: Wording


def one_line(text: str) -> str:
    return " ".join(text.split())


def _paragraph(text: str) -> str:
    return f"{text}\n" if text else ""


def _quote_target(question: str, target: str) -> str:
    quoted, count = re.subn(r"\b(?:the )?target\b(?=\s*\??$)", lambda _: f'"{target}"', question)
    return quoted if count else f'About "{target}": {question}'


def target_turn(dialogue: Sequence[str], target: str) -> int | None:
    """The shortest turn that holds the target, so that `Yes.` is not found inside a longer turn."""
    wanted = one_line(target).lower()
    holding = [index for index, turn in enumerate(dialogue) if wanted and wanted in one_line(turn).lower()]
    return min(holding, key=lambda index: len(dialogue[index]), default=None)


def turns_near(dialogue: Sequence[str], target: str, radius: int | None) -> Sequence[str]:
    """A radius below zero leaves no turn."""
    if radius is None:
        return dialogue
    centre = target_turn(dialogue, target)
    centre = len(dialogue) - 1 if centre is None else centre
    return dialogue[max(0, centre - radius) : max(0, centre + radius + 1)]
