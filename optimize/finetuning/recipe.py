"""What the caller may choose about fine-tuning."""

from pydantic import BaseModel, ConfigDict, Field

from rexgot.errors import InputError
from rexgot.programs.decision.priors import Metric
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program

_QUESTIONS_SEEN, _MOST_EPOCHS = 1000, 5


class Recipe(BaseModel):
    """How to fine-tune.

    Attributes:
        full: Train every weight, rather than a LoRA adapter.
        epochs: The most passes over the questions. None gives a few questions more passes.
        learning_rate: None scales it to the model's width.
        count_prior: Whether the rule may learn how many options tend to be right.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    full: bool = False
    epochs: int | None = Field(None, ge=1)
    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    seed: int = Field(0, ge=0, lt=2**31)
    metric: Metric = "em"
    count_prior: bool = True

    def epochs_for(self, questions: int) -> int:
        return self.epochs or min(_MOST_EPOCHS, -(-_QUESTIONS_SEEN // questions))


def trainable_steps(program: Program) -> list[str]:
    """The names of the steps to train."""
    if isinstance(program, OwnModule):
        raise InputError(f"{program.name} is a plain dspy.Module; fine-tune a subclass of ReXGoT, or compile it")
    if program.settings.weights:
        raise InputError("this program is fine-tuned already; start from a program's name or a compiled file")
    names = [step.name for step in program.steps]
    # Written steps before the last pass reasons on, and there are no gold reasons to teach them.
    return names[-1:] if program.asker("seq2seq").writes_first else names
