"""Everything about a program that can be set or tuned, besides its prompts."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, field_validator

from rexgot.lm.weights import Weights
from rexgot.programs.decision.decide import Policy
from rexgot.programs.decision.priors import Select
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.graph import Reasoning, VoteMethod
from rexgot.question import Task

Effort = Literal["low", "default", "high"]
Learnable = Literal["prompt", "rule", "weights"]
"""What labels may change: the demonstrations that a prompt shows, the decision rule, or the model's weights."""

# What a summary or a report leaves out of the settings.
BULKY: dict[str, Any] = {"weights": {"folder"}, "rule": {"similar": {"by_option", "any_option"}}}


class StepSettings(BaseModel):
    """How one step is asked.

    Attributes:
        weight: Multiplies the step's usual share of the evidence in scored reasoning.
        samples: Calls per path, averaged. With none, a later step passes the verdicts before it on.
        templates: The scored templates that successive samples read, by name or place; the step's own if None.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    weight: float = Field(1.0, ge=0, allow_inf_nan=False)
    samples: int = Field(1, ge=0, le=16)
    templates: list[NonNegativeInt | str] | None = Field(None, min_length=1)


class Settings(BaseModel):
    """How a program draws its paths and decides.

    Attributes:
        reasoning: None means scored on a local model and written on an API.
        select: How many options may be right: `1`, `0-2`, `2+` or `any`. None is any, unless the data states it.
        paths: The most paths to draw. None leaves this, `early_stop`, `focus` and `doubt` to `effort`.
        early_stop: Stop drawing paths once every option's summed margin reaches this; None draws them all.
        focus: With `early_stop`, later paths analyse only the options whose summed margin is below this.
        doubt: A later step is asked only while some calibrated probability is within this of the threshold.
        exclusion: A one-pass step I excludes the options below this probability. None leaves it to the profile.
        temperature: None means greedy for a single sample, and 0.7 for several.
        threshold: Any other than one half selects the options whose probability is above it.
        rule: What labels taught the decision rule.
        weights: Fine-tuned weights, which some steps run on in place of the model's own.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    reasoning: Reasoning | None = None
    select: str | None = None
    effort: Effort = "default"
    paths: int | None = Field(None, ge=1, le=64)
    early_stop: float | None = Field(None, ge=0)
    focus: float | None = Field(None, ge=0)
    doubt: float | None = Field(None, ge=0)
    exclusion: float | None = Field(None, ge=0, lt=1)
    vote: VoteMethod = "option"
    threshold: float = Field(0.5, gt=0, lt=1)
    temperature: float | None = Field(None, ge=0, le=2)
    seed: int = Field(0, ge=0, lt=2**31)
    steps: dict[str, StepSettings] = {}
    rule: DecisionRule | None = None
    weights: Weights | None = None

    @field_validator("select", mode="before")
    @classmethod
    def _a_range(cls, select: Any) -> str | None:
        Select.parse(select)
        return None if select is None else str(select)

    @property
    def allowed(self) -> Select:
        return Select.parse(self.select)

    @property
    def policy(self) -> Policy:
        return Policy(self.allowed, self.threshold, self.rule)


class Origin(BaseModel):
    """What a tuned program learned from. `dialogues` holds hashes, to detect overlap with evaluation data.

    Attributes:
        checked: A hash of each question that it learned the gold answer of. A teacher's answers are not among them.
        task: The question and the options, if all the examples had the same.
        shots: How many questions `few_shot` gave it.
        learn: What those may change. None is the best for the model.
        plain_rule: Whether they teach as they did up to format version 3: the whole fitted rule, and no weights.
    """

    method: Literal["few-shot", "search", "labeled", "bootstrap", "mipro", "gepa", "finetune"]
    lm: dict[str, Any] | None = None
    data_hash: str
    dialogues: list[str]
    checked: list[str] = []
    task: Task | None = None
    shots: int = 0
    learn: list[Learnable] | None = None
    plain_rule: bool = False
    report: dict[str, Any] | None = None
