"""What the caller may choose about fine-tuning."""

from pydantic import BaseModel, ConfigDict, Field

from rexgot.decision.priors import Metric
from rexgot.errors import InputError
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program


class Recipe(BaseModel):
    """How to fine-tune.

    Attributes:
        steps: The steps to train. None means all in scored reasoning, and the last in written reasoning.
        full: Train every weight, rather than a LoRA adapter of `rank`.
        depth: The share of a T5's encoder layers, from the top, that LoRA adapts. Those below need no backward pass.
        learning_rate: None scales it to the model's width.
        batch: Questions per update, over all processes.
        drop_options: The share of questions that lose options, so that the model cannot learn how many are right.
        held_out: The share of questions that choose the checkpoint and fit the decision rule.
        count_prior: Whether the rule may learn how many options tend to be right.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    steps: list[str] | None = Field(None, min_length=1)
    full: bool = False
    rank: int = Field(16, ge=1)
    depth: float = Field(0.5, gt=0, le=1)
    epochs: int = Field(1, ge=1)
    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    batch: int = Field(4, ge=1)
    drop_options: float = Field(0.3, ge=0, le=1)
    held_out: float = Field(0.1, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**31)
    metric: Metric = "em"
    count_prior: bool = True

    def steps_of(self, program: Program) -> list[str]:
        """The names of the steps to train."""
        if isinstance(program, OwnModule):
            raise InputError(f"{program.name} is a plain dspy.Module; fine-tune a subclass of ReXGoT, or compile it")
        if program.settings.weights:
            raise InputError("this program is fine-tuned already; start from a program's name or a compiled file")
        names = [step.name for step in program.steps]
        # Written steps before the last pass reasons on, and there are no gold reasons to teach them.
        trainable = names if program.resolved_settings(local=True).reasoning == "scored" else names[-1:]
        if unknown := [name for name in self.steps or () if name not in trainable]:
            raise InputError(f"--steps: {program.name} cannot train {unknown[0]!r}; choose from {', '.join(trainable)}")
        return [name for name in trainable if name in (self.steps or trainable)]
