"""The kinds of prompt template. A profile holds some for each step."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from rexgot.dialogue import one_line
from rexgot.errors import InputError
from rexgot.option import in_plain_case


class Template(BaseModel):
    """One way to ask. A calibration knows it by its name, so a new text takes a new one.

    Attributes:
        text: Holds the placeholders of `filling.py` in braces.
        turns_around_target: Show only this many turns on each side of the target, if there is one.
        reverse_options: Show them last to first, which offsets the letter bias of a step that does not.
        bare_names: Whether a reply gives an option's letter or number without brackets.
        plain_case: Whether options lose their unusual capitals, to which a small model is sensitive.
        max_tokens: The longest rationale, or reply in prose.
        nearest_shots: Of `few_shot`'s questions, it shows this many, and all teach the rule. None shows all.
        uses_lora: Whether it is asked of the model with the profile's shipped adapter.
        by_letter: Whether options keep the letters that they have in the question, earlier verdicts are shown as a
            line for each letter, and such lines in a reply are those options' reasons.
        states_select: Whether the signature gains the input `select`, which says how many options are right.
        descriptions: What a typed prompt says of these fields, in place of the signature's words.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    text: str
    turn_separator: str = "\n"
    turns_around_target: int | None = None
    reverse_options: bool = False
    bare_names: bool = False
    plain_case: bool = False
    max_tokens: int = 48
    nearest_shots: int | None = None
    uses_lora: bool = False
    by_letter: bool = False
    states_select: bool = False
    descriptions: dict[str, str] = {}

    def shown(self, option: str) -> str:
        """An option's text, as this template shows it."""
        return one_line(self.cased(option))

    def cased(self, option: str) -> str:
        return in_plain_case(option) if self.plain_case else option


class Prose(Template):
    """The model writes its verdicts. With `names_one`, a reply names a single option."""

    names_one: bool = False


class Scoring(Template):
    """The verdicts are read from the model's logits.

    Attributes:
        reply_prefix: Words that the reply is made to begin with.
        final_instruction: For a model whose reply cannot be begun: the request's last line, after the prefix.
        rationale_text: A text under which the model first writes a `{rationale}` for the prefix.
        refines: After a one-pass step, it reads at most this many options, and corrects their scores.
    """

    reply_prefix: str = ""
    final_instruction: str = ""
    rationale_text: str = ""
    refines: int = 0


class YesOrNo(Scoring):
    """An option's score is the log-odds of yes.

    Attributes:
        labels: What the reply can begin with, from yes to no.
        against_all: Whether yes is weighed against all the other labels, and not only the last.
        scale: Multiplies the log-odds.
    """

    labels: list[str] = Field(["yes", "no"], min_length=2)
    against_all: bool = False
    scale: float = 1.0


class PerOption(YesOrNo):
    """The step's predictor is called for each option."""

    kind: Literal["per-option"] = "per-option"


class OnePass(YesOrNo):
    """The text is read once, and `option_suffix` follows it for each `{option}`. No option sees another."""

    kind: Literal["one-pass"] = "one-pass"
    option_suffix: str = "{option}"


class Listed(Scoring):
    """The options are listed, and an option's score is the log-probability of its name as the best answer.

    Attributes:
        anchor: A label that names no option. Fine-tuning teaches a list to put only its right options above it.
        anchor_lift: Added to the anchor's log-probability, so that an untrained model starts near that.
    """

    kind: Literal["list"] = "list"
    anchor: str = ""
    anchor_lift: float = 0.0


AnyScoring = Annotated[PerOption | OnePass | Listed, Field(discriminator="kind")]


class ReasonTemplates(BaseModel):
    """How a reason is written after its verdict.

    Attributes:
        write: Shows the `{option}` and its `{verdict}`, and asks why.
        check: Reads a reason as the `{dialogue}`, and scores the option on it alone.
        margin: A reason is dropped if that score goes against the verdict by more log-odds than this.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    write: Prose
    check: PerOption
    margin: float


class StepTemplates(BaseModel):
    """One step's templates in a profile.

    Attributes:
        instructions: What the templates already say. A signature's instructions are added only if they differ.
        written: Under this the model writes its verdicts in prose.
        batched: The same for a yes-or-no step that judges several options at once.
        rationale_then_score: Under this it writes only its reason, after which its verdict is read from the logits.
        score_then_reason: If this is a list, the step scores as usual, and then writes a reason for each verdict. The
            list has further templates to score, which can show the earlier steps' reasons.
        scored: The templates that scored reasoning can read. Without any, the step is always written.
        schedule: The names of those that successive samples read. By default, each reads the first.
        training_template: The name of the one that fine-tuning teaches, if not the first.
        carries_over: Whether a path that is drawn for contested options repeats the first path's verdicts, unasked.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    instructions: str = ""
    written: Prose | None = None
    batched: Prose | None = None
    rationale_then_score: AnyScoring | None = None
    score_then_reason: list[AnyScoring] | None = None
    scored: list[AnyScoring] = []
    schedule: list[list[str]] = []
    training_template: str | None = None
    carries_over: bool = False

    def named(self, name: str | int | None) -> Template:
        """A scored template by its name or its place; the first for None."""
        known: list[Template] = list(self.scored)
        if not known and self.written:
            known = [self.written]
        for place, template in enumerate(known):
            if name in (place, template.name, None):
                return template
        raise InputError(f"unknown template {name!r}; use one of {', '.join(each.name for each in known)}")
