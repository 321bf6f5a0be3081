"""What the caller may choose about compiling."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from rexgot.lm.embedding import DEFAULT_ENCODER
from rexgot.programs.decision.priors import Metric
from rexgot.programs.settings import Learnable

Optimizer = Literal["search", "labeled", "bootstrap", "mipro", "gepa"]


class CompileOptions(BaseModel):
    """How to compile.

    Attributes:
        learn: What the labels may change: `prompt`, `rule`, `weights`, or several. None is all that the model allows.
        count_prior: Whether the rule may learn how many options tend to be right.
        encoder: The sentence encoder that finds similar examples; None leaves them out.
        trials: Finished trials to reach, counting those of an earlier, interrupted search. None goes by the labels.
        passes: The model work that the search may ask for, in zero-shot passes over the training questions.
        timeout: Seconds after which the search stops.
        max_cost: US dollars after which the search stops.
        max_calls_per_question: Choose only among programs that average no more calls.
        min_score: Choose the cheapest program that reaches this `metric`, in percent.
        storage: An Optuna storage URL. Without one, the study is kept in memory.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    optimizer: Optimizer = "search"
    learn: list[Learnable] | None = None
    metric: Metric = "em"
    count_prior: bool = True
    max_demos: int = Field(2, ge=0)
    encoder: str | None = DEFAULT_ENCODER
    trials: int | None = Field(None, ge=1)
    passes: float = Field(3.5, gt=0)
    timeout: float | None = Field(None, gt=0)
    max_cost: float | None = Field(None, ge=0)
    max_calls_per_question: float | None = Field(None, gt=0)
    min_score: float | None = Field(None, ge=0, le=100)
    storage: str | None = Field(None, repr=False)
    seed: int = Field(0, ge=0, lt=2**31)

    def learns(self, what: Learnable) -> bool:
        return self.learn is None or what in self.learn
