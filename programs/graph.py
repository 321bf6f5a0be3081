"""The graph of thought: what really ran for one question, as data."""

from collections.abc import Iterator, Sequence
from operator import not_
from textwrap import shorten
from typing import Any, Literal

from pydantic import BaseModel, Field

from rexgot.programs.decision.priors import ShippedPrior
from rexgot.question import OptionText

Reasoning = Literal["written", "scored"]
VoteMethod = Literal["option", "path"]


class Node(BaseModel):
    """Where an option stands after a step. `evidence` is the step's own log-odds, if it read any.

    A `carried` option was already settled, so the model was not asked again and the first path's verdict stands.
    If the dialogue was read in windows, `turns` is the range of the one that spoke most for the option.
    """

    right: bool
    probability: float
    evidence: float | None = None
    reason: str = ""
    cut: bool = False
    carried: bool = False
    turns: tuple[int, int] | None = None


class StepResult(BaseModel):
    """One step on one path. An option that the step did not see has no node.

    `calls` has each request's prompt and reply. One that several paths have was sent once.
    """

    name: str
    nodes: list[Node | None]
    reason: str = ""
    calls: list[tuple[str, str]] = Field([], repr=False)


class Path(BaseModel):
    """One pass through the steps. With an `error` it has no probabilities, and casts no vote.

    `skipped` names the steps that asked nothing, because those before left them nothing to settle.
    `lacks_calibration` says that the model's profile has no fitted weights for the prompts that were scored.
    A path that `decides` some tags ran without the trained weights, which were not taught those. It is not in the vote.
    """

    steps: list[StepResult] = []
    skipped: list[str] = []
    probabilities: list[float] | None = None
    answer: list[int] | None = None
    error: str | None = None
    lacks_calibration: bool = False
    decides: list[int] = Field([], exclude_if=not_)
    scores: list[float | None] | None = Field(None, exclude=True)
    prior: ShippedPrior | None = Field(None, exclude=True)


def trained(paths: Sequence[Path]) -> list[Path]:
    """The paths that ran on the program's own weights."""
    return [path for path in paths if not path.decides]


class Vote(BaseModel):
    """`counts` says how many voting paths chose each option."""

    method: VoteMethod
    voters: int
    counts: list[int]
    probabilities: list[float]
    answer: list[int]
    tie: bool = False


class Support(BaseModel):
    """A turn, by its place from 0, and the model's probability that the option follows from that turn alone."""

    turn: int
    probability: float


class Graph(BaseModel):
    """`scores` and `prior` are what the decision rule was given. An option that was ruled out for good has no score.

    `confidence` is the probability that the whole answer is right.

    With `explain=True`, `explanations` has a text for every option, and `named_turns` the turn that each text names.
    `support` has the turns that bear out each selected option, the named one first. They are measured after the
    decision, and play no part in it.
    """

    question: str
    options: list[OptionText]
    reasoning: Reasoning
    paths: list[Path]
    vote: Vote
    answer: list[int]
    probabilities: list[float]
    scores: list[float | None] | None = None
    prior: ShippedPrior | None = None
    learned_rule: bool = False
    confidence: float | None = None
    support: list[list[Support]] | None = None
    explanations: list[str] | None = None
    named_turns: list[int | None] | None = None

    def paths_of(self, option: int) -> list[Path]:
        """Those that decided this option."""
        return [path for path in self.paths if option in path.decides] or trained(self.paths)

    @property
    def unparsed(self) -> int:
        return sum(path.error is not None for path in self.paths)

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        """The prompts and replies would fill a screen."""
        yield "question", shorten(self.question, 80)
        yield "answer", self.answer
        yield "paths", len(self.paths)

    def _repr_html_(self) -> str:
        from rexgot.eval.report.notebook import graph_html

        return graph_html(self)
