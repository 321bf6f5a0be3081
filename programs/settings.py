"""Everything about a program that can be set or tuned, besides its prompts."""

from typing import Any, Literal

from dspy.predict.parameter import Parameter
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from rexgot.lm.weights import Weights
from rexgot.programs.effort import Effort
from rexgot.programs.graph import Reasoning, VoteMethod
from rexgot.programs.rule import DecisionRule
from rexgot.storage import validated


class StepSettings(BaseModel):
    """
    Attributes:
        weight: Multiplies the step's usual share of the evidence in scored reasoning.
        samples: Calls per path, averaged.
        wordings: Which of the step's scored wordings successive calls take; all of them if None.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    weight: float = Field(1.0, ge=0, allow_inf_nan=False)
    samples: int = Field(1, ge=1, le=16)
    wordings: list[NonNegativeInt] | None = Field(None, min_length=1)


class Settings(BaseModel):
    """
    Attributes:
        reasoning: None means scored on a local model and written on an API.
        paths: The most paths to draw. None leaves this, `early_stop` and `focus` to `effort`.
        early_stop: Stop drawing paths once every option's summed lead reaches this; None draws them all.
        focus: With `early_stop`, later paths analyse only the options whose summed lead is below this.
        temperature: None means greedy for a single sample, and 0.7 for several.
        rule: A learned rule, which replaces the threshold in choosing the answer.
        weights: Fine-tuned weights, which some steps run on in place of the model's own.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    reasoning: Reasoning | None = None
    effort: Effort = "default"
    paths: int | None = Field(None, ge=1, le=64)
    early_stop: float | None = Field(None, ge=0)
    focus: float | None = Field(None, ge=0)
    vote: VoteMethod = "option"
    threshold: float = Field(0.5, gt=0, lt=1)
    temperature: float | None = Field(None, ge=0, le=2)
    seed: int = Field(0, ge=0, lt=2**31)
    steps: dict[str, StepSettings] = {}
    rule: DecisionRule | None = None
    weights: Weights | None = None


class Origin(BaseModel):
    """What a tuned program learned from. `dialogues` holds hashes, to detect overlap with evaluation data."""

    method: Literal["few-shot", "search", "labeled", "bootstrap", "mipro", "gepa", "finetune"]
    lm: dict[str, Any] | None = None
    data_hash: str
    dialogues: list[str]
    report: dict[str, Any] | None = None


class Tuning(Parameter):
    """Holds the settings where DSPy's `save`, `load` and optimizers keep them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.origin: Origin | None = None

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        origin = self.origin and self.origin.model_dump(mode="json")
        return {"settings": self.settings.model_dump(mode="json"), "origin": origin}

    def load_state(self, state: dict[str, Any]) -> None:
        self.settings = validated("settings", Settings, state["settings"])
        self.origin = validated("origin", Origin, state["origin"]) if state["origin"] else None

    def reset(self) -> None:
        """Optimizers reset a student to clear its demonstrations; its settings stay."""
