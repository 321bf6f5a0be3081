"""The graph of thought: what really ran for one question, as data."""

from typing import Literal

from pydantic import BaseModel, Field

from rexgot.decision.rule import ShippedPrior

Reasoning = Literal["written", "scored"]
VoteMethod = Literal["option", "path"]


class Node(BaseModel):
    """Where an option stands after a step. `evidence` is the step's own log-odds, if it read any.

    A `carried` option was already settled, so the model was not asked again and the first path's reading stands.
    """

    right: bool
    probability: float
    evidence: float | None = None
    reason: str = ""
    cut: bool = False
    carried: bool = False


class StepResult(BaseModel):
    """One step on one path. An option that the step did not see has no node."""

    name: str
    nodes: list[Node | None]
    reason: str = ""


class Path(BaseModel):
    """One pass through the steps. With an `error` it has no probabilities, and casts no vote."""

    steps: list[StepResult] = []
    probabilities: list[float] | None = None
    answer: list[int] | None = None
    error: str | None = None
    scores: list[float | None] | None = Field(None, exclude=True)
    prior: ShippedPrior | None = Field(None, exclude=True)


class Vote(BaseModel):
    """`counts` says how many voting paths chose each option."""

    method: VoteMethod
    voters: int
    counts: list[int]
    probabilities: list[float]
    answer: list[int]
    tie: bool = False


class Graph(BaseModel):
    """`scores` and `prior` are what the decision rule was given. An option that step I excluded has no score.

    `explanations` are written after the decision, one per option, and play no part in it.
    """

    question: str
    options: list[str]
    reasoning: Reasoning
    paths: list[Path]
    vote: Vote
    answer: list[int]
    probabilities: list[float]
    scores: list[float | None] | None = None
    prior: ShippedPrior | None = None
    learned_rule: bool = False
    explanations: list[str] | None = None

    @property
    def unparsed(self) -> int:
        return sum(path.error is not None for path in self.paths)
