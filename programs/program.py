"""What every program does around its steps: draw paths, vote and decide."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import dspy

from rexgot.errors import InputError, QuestionError, RexgotWarning
from rexgot.lm.model import current_lm, describe, is_local
from rexgot.lm.usage import Meter
from rexgot.programs.effort import PLANS, Plan
from rexgot.programs.explanation import explain_answer
from rexgot.programs.graph import Graph, Path, StepResult
from rexgot.programs.prompting.adapter import UnparsedReplyError
from rexgot.programs.settings import Origin, Settings, Tuning
from rexgot.programs.step import Focus, Step, Walk
from rexgot.programs.vote import contested, selected, settled, vote
from rexgot.question import Question
from rexgot.storage import validated
from rexgot.threads import fan_out

_SAMPLING_TEMPERATURE = 0.7


class NoVoteError(QuestionError):
    """No path's replies could be read."""

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(f"none of {len(paths)} paths gave a vote; the first: {paths[0].error}")
        self.unparsed = len(paths)


class Program(dspy.Module):
    """Answers a select-all-that-apply question. Keyword arguments are the fields of `Settings`."""

    name: ClassVar[str]
    several_paths: ClassVar[bool] = False

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.tuning = Tuning(validated("settings", Settings, settings))
        for attribute, step in self.make_steps().items():
            setattr(self, attribute, step)

    def make_steps(self) -> dict[str, Step]:
        """The steps, by the attribute that will hold each."""
        raise NotImplementedError

    def walk(self, walk: Walk) -> Iterator[StepResult]:
        """Run one path, yielding each step's result. The last must have a node for every option."""
        raise NotImplementedError

    @property
    def settings(self) -> Settings:
        return self.tuning.settings

    @property
    def origin(self) -> Origin | None:
        return self.tuning.origin

    @property
    def steps(self) -> list[Step]:
        return [value for value in vars(self).values() if isinstance(value, Step)]

    def with_settings(self, **changes: Any) -> Self:
        """A copy with some settings changed. `paths` alone draws exactly that many; `effort` replaces tuned paths."""
        if changes.get("paths") is not None or changes.get("effort", "default") != "default":
            changes = dict.fromkeys(Plan._fields) | changes
        copy: Self = self.deepcopy()
        copy.tuning.settings = validated("settings", Settings, dict(self.settings) | changes)
        return copy

    def resolved_settings(self, local: bool) -> Settings:
        """The settings with the defaults for this kind of model filled in."""
        reasoning = self.settings.reasoning or ("scored" if local else "written")
        filled: dict[str, Any] = {"reasoning": reasoning}
        if self.settings.paths is None:
            single = self.settings.effort == "default" and not self.several_paths
            plan = PLANS[reasoning]["low" if single else self.settings.effort]
            filled |= plan._asdict() | self.settings.model_dump(include=set(Plan._fields), exclude_none=True)
        if self.settings.temperature is None:
            draws = [self.settings.paths or filled["paths"], *(step.samples for step in self.settings.steps.values())]
            filled["temperature"] = _SAMPLING_TEMPERATURE if max(draws) > 1 else 0.0
        return self.settings.model_copy(update=filled)

    def samples_at_random(self, local: bool) -> bool:
        """Whether the seed can change an answer."""
        settings = self.resolved_settings(local)
        thinks = any(wording.thinking for step in self.steps for wording in step.wordings.scored)
        return bool(settings.temperature) and (settings.reasoning == "written" or thinks or not local)

    def load_weights(self) -> None:
        """Bring the steps' local models into memory now, so that a run's time leaves the loading out."""
        for step in self.steps:
            if is_local(lm := step.lm_for(self.settings)):
                lm.engine.load()

    def forward(
        self, dialogue: Sequence[str], question: str, options: Sequence[str], target: str = "", explain: bool = False
    ) -> dspy.Prediction:
        """Returns `answer` (indexes from 0), `probabilities`, `graph` and `warnings`.

        Raises:
            QuestionError: If no path gave a vote, or the model failed on this question.
        """
        if isinstance(dialogue, str) or isinstance(options, str):
            raise InputError("dialogue and options must be lists of strings")
        asked = Question.checked("question", dialogue=dialogue, target=target, question=question, options=options)
        lm = current_lm()
        self._warn_if_tuned_for_another(lm)
        settings = self.resolved_settings(is_local(lm))
        with Meter().running() as meter:
            graph = _decide(asked, self._draw_paths(asked, settings), settings)
            if explain and settings.reasoning == "scored":
                graph.explanations = explain_answer(asked, graph.answer)
        return dspy.Prediction(
            answer=graph.answer, probabilities=graph.probabilities, graph=graph, warnings=sorted(meter.warnings)
        )

    def _draw_paths(self, question: Question, settings: Settings) -> list[Path]:
        def draw(index: int, focus: Focus | None = None) -> Path:
            return self._draw_path(Walk(question, index, settings.reasoning == "scored", settings, focus))

        indexes = range(settings.paths or 1)
        if settings.early_stop is None:
            return fan_out(draw, indexes)
        # A path adds about 0.5 at most to a lead, so this many are needed whatever they say.
        paths = fan_out(draw, indexes[: max(1, int(2 * settings.early_stop))])
        while len(paths) < len(indexes) and not settled(_ballots(paths), settings.threshold, settings.early_stop):
            paths.append(draw(len(paths), _focus(paths, settings)))
        return paths

    def _draw_path(self, walk: Walk) -> Path:
        path = Path()
        try:
            for result in self.walk(walk):
                path.steps.append(result)
        except UnparsedReplyError as error:
            path.error = str(error)
            return path
        path.probabilities = [node.probability for node in path.steps[-1].nodes if node]
        path.answer = selected(path.probabilities, walk.settings.threshold)
        return path

    def _warn_if_tuned_for_another(self, lm: dspy.BaseLM) -> None:
        tuned_for = self.origin and self.origin.lm and self.origin.lm["model"]
        if tuned_for and not self.settings.weights and tuned_for != (used := describe(lm)["model"]):
            warnings.warn(f"this program was tuned for {tuned_for}, not {used}", RexgotWarning, stacklevel=1)


def _ballots(paths: Sequence[Path]) -> list[list[float]]:
    return [path.probabilities for path in paths if path.probabilities is not None]


def _focus(paths: Sequence[Path], settings: Settings) -> Focus | None:
    if settings.focus is None or not (ballots := _ballots(paths)):
        return None
    # Scores rank options against each other, which takes two.
    options = contested(ballots, settings.threshold, settings.focus, 2 if settings.reasoning == "scored" else 1)
    return Focus(options, next(path for path in paths if path.error is None))


def _decide(question: Question, paths: list[Path], settings: Settings) -> Graph:
    if not (ballots := _ballots(paths)):
        raise NoVoteError(paths)
    outcome = vote(ballots, settings.vote, settings.threshold)
    answer, probabilities = outcome.answer, outcome.probabilities
    if settings.rule:
        answer, probabilities = settings.rule.decide(probabilities)
    return Graph(
        question=question.question,
        options=question.options,
        reasoning=settings.reasoning or "scored",
        paths=paths,
        vote=outcome,
        answer=answer,
        probabilities=probabilities,
        learned_rule=settings.rule is not None,
    )
