"""What every program has around its steps: settings, paths, the vote, and saving."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path as FilePath
from typing import Any, ClassVar, Self

import dspy

from rexgot.decision.constants import RuleConstants
from rexgot.errors import InputError, QuestionError, RexgotWarning
from rexgot.lm.adapter import DefaultAdapter
from rexgot.lm.calls import sharing_scores
from rexgot.lm.metering import counting_plain_models, short_logs
from rexgot.lm.model import NamedLM, current_lm, describe, is_local
from rexgot.lm.usage import Meter, warn
from rexgot.programs import paths as drawing
from rexgot.programs import version1
from rexgot.programs.explanation import explained
from rexgot.programs.graph import Path
from rexgot.programs.reasoning import Plan, Written, reasoning_for
from rexgot.programs.saving import ProgramFile, Tuning
from rexgot.programs.settings import Origin, Settings
from rexgot.programs.step import Step
from rexgot.programs.vote import decide
from rexgot.question import Question, Task
from rexgot.storage import validated
from rexgot.threads import BlockingForward

_SAMPLING_TEMPERATURE = 0.7


class Program(BlockingForward, dspy.Module):
    """Answers a select-all-that-apply question by voting over paths through its steps."""

    name: str
    several_paths: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # A user's subclass is another program, and must not be saved under its parent's name.
        if not cls.__module__.startswith("rexgot."):
            cls.name = cls.__name__

    def __init__(self) -> None:
        super().__init__()
        self.settings = Settings()
        self.origin: Origin | None = None

    def __call__(self, *arguments: Any, **named: Any) -> dspy.Prediction:
        with self._answering() as meter:
            return _warned(super().__call__(*arguments, **self._with_task(arguments, named)), meter)

    async def acall(self, *arguments: Any, **named: Any) -> dspy.Prediction:
        with self._answering() as meter:
            return _warned(await super().acall(*arguments, **self._with_task(arguments, named)), meter)

    @property
    def task(self) -> Task | None:
        return self.origin.task if self.origin else None

    def _with_task(self, arguments: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        """The remembered question and options, unless the caller gives their own."""
        return self.task.model_dump() | named if self.task and len(arguments) < 2 else named

    @contextmanager
    def _answering(self) -> Iterator[Meter]:
        # Any callback slows every DSPy call down, so ours is there only if a plain model may be asked.
        stock = type(self.module).__module__.startswith("rexgot.")
        counted = stock and all(isinstance(each.lm or dspy.settings.lm, NamedLM) for each in self.predictors())
        with (
            Meter().running() as meter,
            nullcontext() if counted else counting_plain_models(),
            sharing_scores(),
            short_logs(),
            dspy.context(adapter=dspy.settings.adapter or DefaultAdapter()),
        ):
            yield meter

    def sample_paths(self, reason: Callable[..., dspy.Prediction], question: Question) -> list[Path]:
        if self.settings.allowed.fewest > len(question.options):
            raise QuestionError(
                f"select {self.settings.select} needs more options than its {len(question.options)}; lower it"
            )
        if unknown := getattr(dspy.settings.lm, "steps", {}).keys() - version1.INSTRUCTIONS.keys():
            raise InputError(
                f"the model's steps name {min(unknown)!r}, which is no step; use exclude, analyse or combine"
            )
        tuned_for = self.origin and self.origin.lm and self.origin.lm["model"]
        if tuned_for and not self.settings.weights and tuned_for != (used := describe(self.main_lm())["model"]):
            warnings.warn(f"this program was tuned for {tuned_for}, not {used}", RexgotWarning, stacklevel=1)
        if self.settings.weights and self.settings.weights.order not in (None, question.options):
            warn("the model was trained on other options, or on these in another order, and may misread them")
        # Each step resolves the reasoning for its own model.
        settings = self.resolved_settings().model_copy(update={"reasoning": self.settings.reasoning})
        return drawing.sample_paths(reason, question, settings, self.reasoning().fewest_contested)

    def vote(self, question: Question, paths: list[Path], explain: bool) -> dspy.Prediction:
        graph = decide(question, paths, self.resolved_settings())
        if explain and graph.reasoning == "scored":
            graph = explained(question, graph, self.main_lm())
        return dspy.Prediction(
            answer=graph.answer,
            probabilities=graph.probabilities,
            confidence=graph.confidence,
            graph=graph,
            warnings=[],
        )

    @property
    def module(self) -> dspy.Module:
        """What the user passed in."""
        return self

    def accepted(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a question's inputs that `module` takes."""
        return dict(asked)

    @property
    def steps(self) -> list[Step]:
        return list(self.named_steps().values())

    @property
    def constants(self) -> RuleConstants | None:
        return self.steps[-1].constants if self.steps else None

    def named_steps(self) -> dict[str, Step]:
        return dict(_steps_in(self.module, ""))

    def main_lm(self) -> dspy.BaseLM:
        """The model of the step that gives the answer."""
        steps = self.steps
        return steps[-1].model() if steps else current_lm(next(reversed(self.predictors()), None))

    def reasoning(self, local: bool | None = None) -> Written:
        """The last step's way of reasoning: on its model or, given `local`, on one of that kind."""
        local = is_local(self.main_lm()) if local is None else local
        templates = self.steps[-1].templates if self.steps else None
        return reasoning_for(local, self.settings.reasoning, templates, self.constants)

    def checked(self, settings: Mapping[str, Any]) -> Settings:
        """Valid settings, which name only this program's steps and their templates."""
        checked, steps = validated("settings", Settings, settings), {step.name: step for step in self.steps}
        named = {}
        for name, own in checked.steps.items():
            if name not in steps:
                raise InputError(f"settings: {self.name} has no step {name!r}; use one of {', '.join(steps)}")
            templates = own.templates and [steps[name].templates.named(each).name for each in own.templates]
            named[name] = own.model_copy(update={"templates": templates})
        return checked.model_copy(update={"steps": named})

    def with_settings(self, **changes: Any) -> Self:
        """A copy with some settings changed. `paths` alone draws exactly that many; `effort` replaces tuned paths."""
        if changes.get("paths") is not None or changes.get("effort", "default") != "default":
            changes = dict.fromkeys(Plan._fields) | changes
        copy: Self = self.deepcopy()
        copy.settings = self.checked(dict(self.settings) | changes)
        return copy

    def resolved_settings(self, local: bool | None = None) -> Settings:
        """The settings with the defaults for the model filled in."""
        reasoning = self.reasoning(local)
        filled: dict[str, Any] = {"reasoning": reasoning.name}
        if self.settings.paths is None:
            single = self.settings.effort == "default" and not self.several_paths
            plan = reasoning.plans["low" if single else self.settings.effort]
            filled |= plan._asdict() | self.settings.model_dump(include=set(Plan._fields), exclude_none=True)
        if self.settings.temperature is None:
            draws = [self.settings.paths or filled["paths"], *(step.samples for step in self.settings.steps.values())]
            filled["temperature"] = _SAMPLING_TEMPERATURE if max(draws) > 1 else 0.0
        return self.settings.model_copy(update=filled)

    def samples_at_random(self, local: bool | None = None) -> bool:
        """Whether the seed can change an answer."""
        random = any(self.reasoning(local).is_random(step.templates) for step in self.steps)
        return random and bool(self.resolved_settings(local).temperature)

    def load_weights(self) -> None:
        """Bring the steps' local models into memory now, so that a run's time leaves the loading out."""
        for step in self.steps:
            if is_local(lm := step.lm_for(self.settings)):
                lm.engine.load()

    def named_parameters(self) -> list[tuple[str, Any]]:
        """The predictors, and then all else that a module around this one must save."""
        return [*super().named_parameters(), ("tuning", Tuning(self))]

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        return ProgramFile.of(self).as_state()

    def load_state(self, state: Mapping[str, Any], **_: Any) -> None:
        ProgramFile.parse("the state", state).apply(self, "the state")

    def load(self, path: str | FilePath, allow_pickle: bool = False, allow_unsafe_lm_state: bool = False) -> None:
        if FilePath(path).suffix == ".pkl":
            super().load(path, allow_pickle)
        else:
            ProgramFile.read(FilePath(path)).apply(self, path)


def _warned(result: dspy.Prediction, meter: Meter) -> dspy.Prediction:
    if isinstance(result, dspy.Prediction):
        result.warnings = sorted(meter.warnings)
    return result


def _steps_in(module: dspy.Module, prefix: str) -> Iterator[tuple[str, Step]]:
    for name, value in vars(module).items():
        if isinstance(value, Step):
            yield prefix + name, value
        elif isinstance(value, dspy.Module):
            yield from _steps_in(value, f"{prefix}{name}.")
