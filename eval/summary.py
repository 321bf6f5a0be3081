"""What a run scored and spent, and how it was made."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from statistics import fmean
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from rexgot.eval.diagnostics import Diagnostics, diagnose
from rexgot.eval.headline import headline
from rexgot.eval.metrics import score
from rexgot.eval.statistics import Estimates, intervals, outcome
from rexgot.inference.records import Record, answered
from rexgot.lm.usage import Usage
from rexgot.programs.graph import Graph
from rexgot.question import Question
from rexgot.storage import Stored


class Scorecard(BaseModel):
    """Scores in percent, over the answered questions; None if there are none. Failures are counted apart."""

    f1: float | None = None
    em: float | None = None
    micro_f1: float | None = None
    mcci_f1: float | None = None
    em_with_failures: float
    mean_selected: float | None = None
    mean_right: float | None = None
    questions: int
    failed: int
    intervals: Estimates
    diagnostics: Diagnostics


class Setup(Stored):
    """What decides a run's answers. A folder holds one setup only.

    `learn` is what the user let the shots change.
    `lm` is the model that gives the answer, and `other_lms` are those of predictors that run on another.
    `own_state` has a hash of each attribute, function and constant of a user's own program, by its name.
    """

    kind: ClassVar[str] = "run"

    program: str
    program_hash: str
    settings: dict[str, Any]
    shots: int
    learn: list[str] | None = None
    tuned_by: str | None
    count_prior: bool
    profile: str | None = None
    explain: bool
    lm: dict[str, Any]
    other_lms: dict[str, dict[str, Any]] = {}
    data_hash: str
    own_state: dict[str, str | None] | None = Field(None, exclude_if=lambda state: state is None)


class Summary(Scorecard, Setup):
    """`cost` is in US dollars and leaves out cache hits; it is None if the model's price is unknown.

    `models` names those that were really asked. `prior` is the decision rule's prior over answer counts.
    `warnings` are about the whole run, and `warned` counts the questions that have their own.
    `learned` says what the shots changed, and `learning_usage` what that took, which is no part of `usage`.
    """

    data: str
    models: list[str] = []
    prior: Literal["shipped", "learned", "none"] | None = None
    seconds: float
    unparsed_paths: int
    warned: int
    warnings: list[str] = []
    skipped_rows: int
    cost: float | None
    usage: Usage
    learned: str = ""
    learning_usage: Usage | None = None
    versions: dict[str, str]

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        yield "title", self.title
        yield "questions", self.questions
        yield "failed", self.failed
        for metric in headline(self.diagnostics.on_tags):
            value = getattr(self, metric)
            yield metric, value and round(value, 1)

    @property
    def cached(self) -> bool:
        """Whether a reply may have come from the cache, so that `seconds` is no measure of speed."""
        return self.usage.fresh_calls < self.usage.calls

    @property
    def title(self) -> str:
        notes = [
            self.settings["reasoning"],
            *([f"{self.shots}-shot"] if self.shots else []),
            *([f"learned {self.learned}"] if self.learned else []),
            *([_kind_of(weights)] if (weights := self.settings["weights"]) else []),
            *(["compiled"] if self.tuned_by not in (None, "few-shot", "finetune") else []),
            *([f"select {self.settings['select']}"] if self.settings.get("select") else []),
            *(["learned answer count"] if self.count_prior else []),
        ]
        return f"{self.program} on {' and '.join(self.models) or self.lm['name']} ({', '.join(notes)})"


def _kind_of(weights: dict[str, Any]) -> str:
    """`compile` trains weights for only a few steps."""
    return "trained weights" if weights.get("calibrated") else "fine-tuned"


def scorecard(questions: Sequence[Question], records: Sequence[Record]) -> Scorecard:
    pairs = answered(questions, records)
    scores = score([outcome(*pair) for pair in pairs]).model_dump() if pairs else {}
    if pairs:
        scores["mean_selected"] = fmean(len(record.answer or ()) for _, record in pairs)
        scores["mean_right"] = fmean(len(question.gold) for question, _ in pairs)
    return Scorecard(
        **scores,
        em_with_failures=scores.get("em", 0) * len(pairs) / len(questions),
        questions=len(questions),
        failed=len(questions) - len(pairs),
        intervals=intervals(questions, records),
        diagnostics=diagnose(pairs),
    )


def summarise(
    setup: Setup, data: str, questions: Sequence[Question], records: Sequence[Record], skipped: int
) -> Summary:
    usage = sum((record.usage for record in records), Usage())
    graphs = [record.graph for record in records if record.graph]
    if setup.lm.get("logprobs") and setup.settings["reasoning"] == "scored":
        setup = setup.model_copy(update={"lm": setup.lm | {"logprobs": _any_logprobs(graphs)}})
    return Summary(
        **dict(setup),
        **dict(scorecard(questions, records)),
        data=data,
        prior=_prior(setup, graphs),
        models=sorted({name for record in records for name in record.models}),
        seconds=sum(record.seconds for record in records),
        unparsed_paths=sum(record.unparsed for record in records),
        warned=sum(bool(record.warnings) for record in records),
        skipped_rows=skipped,
        cost=None if usage.unpriced_calls else usage.cost,
        usage=usage,
        versions=versions(),
    )


def _any_logprobs(graphs: Sequence[Graph]) -> bool:
    """Whether the server really sent any."""
    steps = (step for graph in graphs for path in graph.paths for step in path.steps)
    return any(node and node.evidence is not None for step in steps for node in step.nodes)


def _prior(setup: Setup, graphs: Sequence[Graph]) -> Literal["shipped", "learned", "none"]:
    if setup.count_prior:
        return "learned"
    return "shipped" if any(graph.prior for graph in graphs) else "none"


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("rexgot", "dspy", "torch", "transformers"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
