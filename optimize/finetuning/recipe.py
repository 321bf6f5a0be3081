"""What the caller may choose about fine-tuning."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rexgot.errors import InputError
from rexgot.lm.weights import Weights
from rexgot.optimize.finetuning.examples import taught_template
from rexgot.programs.decision.priors import Metric
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program

_QUESTIONS_SEEN, _MOST_EPOCHS = 1000, 5
# For a model of this width; wider ones take smaller steps.
_WIDTH, _LORA_RATE, _FULL_RATE = 768, 5e-4, 2e-4


class Recipe(BaseModel):
    """How to fine-tune.

    Attributes:
        full: Train every weight, rather than a LoRA adapter.
        epochs: The most passes over the questions. None gives a few questions more passes.
        learning_rate: None scales it to the model's width.
        metric: The score that the rule raises. None is `f1` on tags, and else `em`.
        count_prior: Whether the rule may learn how many options tend to be right.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    full: bool = False
    epochs: int | None = Field(None, ge=1)
    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    seed: int = Field(0, ge=0, lt=2**31)
    metric: Metric | None = None
    count_prior: bool = True

    def epochs_for(self, questions: int) -> int:
        return self.epochs or min(_MOST_EPOCHS, -(-_QUESTIONS_SEEN // questions))

    def learning_rate_for(self, config: Any) -> float:
        """`config` is transformers' of the model."""
        usual = _FULL_RATE if self.full else _LORA_RATE
        return self.learning_rate or usual * _WIDTH / getattr(config, "d_model", _WIDTH)


def starting_weights(program: Program) -> Weights | None:
    """The program's own weights, or else the shipped adapter if its steps run on that."""
    if program.settings.weights:
        return program.settings.weights
    if program.asker().writes_first:
        return None
    on_adapter = any(taught_template(program, step).uses_lora for step in program.steps)
    return program.asker().profile.adapter_weights if on_adapter else None


def trainable_steps(program: Program) -> list[str]:
    """The names of the steps to train."""
    if isinstance(program, OwnModule):
        raise InputError(f"{program.name} is a plain dspy.Module; fine-tune a subclass of ReXGoT, or compile it")
    if program.settings.weights and not program.settings.weights.calibrated:
        raise InputError("this program is fine-tuned already; start from a program's name or a compiled file")
    names = [step.name for step in program.steps]
    # Written steps before the last pass reasons on, and there are no gold reasons to teach them.
    return names[-1:] if program.asker("seq2seq").writes_first else names
