"""What every program has around its steps: settings, paths, the decision, and saving."""

import asyncio
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path as FilePath
from typing import Any, ClassVar, Self

import dspy

from rexgot.errors import InputError, QuestionError, RexgotWarning
from rexgot.lm.adapter import DefaultAdapter
from rexgot.lm.backends import backend_of, sharing_choices
from rexgot.lm.metering import counting_plain_models
from rexgot.lm.model import NamedLM, current_lm, describe
from rexgot.lm.usage import Meter, warn
from rexgot.programs import paths as drawing
from rexgot.programs.asking.askers import Asker
from rexgot.programs.asking.call import PathContext, current_path
from rexgot.programs.asking.demonstrations import showing
from rexgot.programs.asking.framing import lettered_as_in
from rexgot.programs.asking.profile import Plan
from rexgot.programs.attribution import turn_effects
from rexgot.programs.explanation import explained
from rexgot.programs.graph import Graph, Path
from rexgot.programs.language_check import check_language
from rexgot.programs.lesson import Lesson, current_lesson, needs_lesson, shown_shots
from rexgot.programs.outcome import decided_graph
from rexgot.programs.saving import ProgramFile, Tuning
from rexgot.programs.settings import Origin, Settings
from rexgot.programs.step import Step
from rexgot.question import Question, Task
from rexgot.signatures import BUILT_IN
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
        self.lesson: Lesson | None = None

    def __call__(self, *arguments: Any, **named: Any) -> dspy.Prediction:
        with self.answering() as meter:
            return _warned(super().__call__(*arguments, **self._with_task(arguments, named)), meter)

    async def acall(self, *arguments: Any, **named: Any) -> dspy.Prediction:
        await asyncio.to_thread(self.learn)
        with self.answering() as meter:
            return _warned(await super().acall(*arguments, **self._with_task(arguments, named)), meter)

    def sample_paths(self, reason: Callable[..., dspy.Prediction], question: Question) -> list[Path]:
        """Call `reason` once for each path."""
        stand_in = current_path().stand_in
        self._check_settings(question)
        if not stand_in:
            self._check_model(question)
        start = PathContext(
            # Each step resolves the reasoning for its own model.
            settings=self._served_settings().model_copy(update={"reasoning": self.settings.reasoning}),
            exact=self.settings.paths is not None,
            shots=shown_shots(self),
            stand_in=stand_in,
        )
        with lettered_as_in(question):
            return drawing.sample_paths(reason, question, start)

    def vote(self, question: Question, paths: list[Path], explain: bool) -> dspy.Prediction:
        """Count the paths' vote, and decide."""
        settings = self._served_settings()
        graph = decided_graph(question, paths, settings)
        if explain:
            graph = self._explained(question, graph, settings)
        return dspy.Prediction(
            answer=graph.answer,
            probabilities=graph.probabilities,
            confidence=graph.confidence,
            graph=graph,
            warnings=[],
        )

    def _explained(self, question: Question, graph: Graph, settings: Settings) -> Graph:
        if self.asker().writes_first:
            return explained(question, graph, settings, effects=None)
        effects = turn_effects(question, graph, self.steps, self.main_lm(), settings, shown_shots(self))
        return explained(question, graph, settings, effects)

    def prepare(self) -> None:
        """Do all that comes before the first question, so that no question's time or bill includes it."""
        path = PathContext(self.settings)
        question = Question(dialogue=[""], question="?", options=["?"])
        # Making every call first refuses a model that cannot run a step before any weights are read.
        calls = [step.call(question, {}, path) for step in self.steps]
        path = PathContext(self._served_settings())
        for call in calls:
            backend_of(replace(call, path=path).model_for(call.template)).load()

    def learn(self) -> Lesson | None:
        """What the shots teach on the models that are set now. It is learned again if anything has changed."""
        if current_path().stand_in or not needs_lesson(self):
            return None
        return current_lesson(self)

    def _served_settings(self) -> Settings:
        lesson = self.learn()
        return lesson.applied_to(self.resolved_settings()) if lesson else self.resolved_settings()

    @property
    def task(self) -> Task | None:
        return self.origin.task if self.origin else None

    def _with_task(self, arguments: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        """The remembered question and options, unless the caller gives their own."""
        return dict(self.task) | named if self.task and len(arguments) < 2 else named

    @contextmanager
    def answering(self) -> Iterator[Meter]:
        """The context of one question, in which its calls are counted and identical ones are sent once."""
        # Any callback slows every DSPy call down, so ours is there only if a plain model may be asked.
        is_built_in = type(self.module).__module__.startswith("rexgot.")
        counted = is_built_in and all(isinstance(each.lm or dspy.settings.lm, NamedLM) for each in self.predictors())
        lesson = self.learn()
        with (
            showing(lesson.demos if lesson else {}),
            Meter().running() as meter,
            nullcontext() if counted else counting_plain_models(),
            sharing_choices(),
            dspy.context(adapter=dspy.settings.adapter or DefaultAdapter()),
        ):
            yield meter

    def _check_settings(self, question: Question) -> None:
        options = len(question.options)
        if self.settings.allowed.fewest > options:
            raise QuestionError(f"select {self.settings.select} needs more options than its {options}; lower it")
        self._check_step_names(self.settings)
        names = [step.name for step in self.steps]
        if unknown := getattr(dspy.settings.lm, "steps", {}).keys() - {*BUILT_IN, *names}:
            raise InputError(
                f"the model's steps name {min(unknown)!r}, which is no step; use one of {', '.join(names)}"
            )

    def _check_model(self, question: Question) -> None:
        for caution in self.cautions():
            warnings.warn(caution, RexgotWarning, stacklevel=1)
        weights = self.settings.weights
        if weights and weights.order not in (None, question.options):
            warn("the model was trained on other options, or on these in another order, and may misread them")
        check_language(question.dialogue, self.models())

    def cautions(self) -> list[str]:
        """What may mislead about any answer of this program on its models."""
        found = [self._tuned_for_another()]
        if not self.settings.weights:
            found += [step.profile().caution for step in self.steps]
        return [caution for caution in dict.fromkeys(found) if caution]

    def _tuned_for_another(self) -> str | None:
        """What to say if the program was compiled on another model than it runs on."""
        if not (self.origin and self.origin.lm) or self.settings.weights:
            return None
        tuned_for = self.origin.lm["model"]
        lm = self.main_lm()
        used = describe(lm)["model"]
        if tuned_for in (used, *backend_of(lm).profile_keys):
            return None
        return f"this program was tuned for {tuned_for}, not {used}"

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

    def named_steps(self) -> dict[str, Step]:
        return dict(_steps_in(self.module, ""))

    def main_lm(self) -> dspy.BaseLM:
        """The model of the step that gives the answer."""
        steps = self.steps
        return steps[-1].model() if steps else current_lm(next(reversed(self.predictors()), None))

    def models(self) -> list[dspy.BaseLM]:
        """The model of each step, and of each predictor that is in no step."""
        in_steps = [id(each) for step in self.steps for each in step.predictors()]
        others = [current_lm(each) for each in self.predictors() if id(each) not in in_steps]
        return [*(step.model() for step in self.steps), *others]

    def asker(self, family: str | None = None) -> Asker:
        """The last step's way of asking: on its model or, given a `family`, on one of that."""
        if self.steps:
            return self.steps[-1].asker(self.settings.reasoning, family)
        any_step = Step("classify", BUILT_IN["classify"])
        any_step.set_lm(None if family else self.main_lm())
        return any_step.asker(self.settings.reasoning, family)

    def checked(self, settings: Mapping[str, Any]) -> Settings:
        """Valid settings, which name only this program's steps."""
        checked = validated("settings", Settings, settings)
        self._check_step_names(checked)
        return checked

    def _check_step_names(self, settings: Settings) -> None:
        names = [step.name for step in self.steps]
        if unknown := settings.steps.keys() - names:
            raise InputError(f"settings: {self.name} has no step {min(unknown)!r}; use one of {', '.join(names)}")

    def with_settings(self, **changes: Any) -> Self:
        """A copy with some settings changed. `paths` alone draws exactly that many; `effort` replaces tuned paths."""
        if changes.get("paths") is not None or changes.get("effort", "default") != "default":
            changes = dict.fromkeys(Plan._fields) | changes
        copy: Self = self.deepcopy()
        copy.settings = self.checked(dict(self.settings) | changes)
        return copy

    def resolved_settings(self, family: str | None = None) -> Settings:
        """The settings with the defaults for the model filled in."""
        asker = self.asker(family)
        filled: dict[str, Any] = {"reasoning": asker.reasoning}
        if self.settings.paths is None:
            single = self.settings.effort == "default" and not self.several_paths
            plan = asker.plan("low" if single else self.settings.effort)
            filled |= plan._asdict() | self.settings.model_dump(include=set(Plan._fields), exclude_none=True)
        if self.settings.temperature is None:
            draws = [self.settings.paths or filled["paths"], *(step.samples for step in self.settings.steps.values())]
            filled["temperature"] = _SAMPLING_TEMPERATURE if max(draws) > 1 else 0.0
        return self.settings.model_copy(update=filled)

    def samples_at_random(self, family: str | None = None) -> bool:
        """Whether the seed can change an answer."""
        random = any(step.asker(self.settings.reasoning, family).is_random for step in self.steps)
        return random and bool(self.resolved_settings(family).temperature)

    def named_parameters(self) -> list[tuple[str, Any]]:
        """The predictors, and then all else that a module around this one must save."""
        return [*super().named_parameters(), ("tuning", Tuning(self))]

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        return ProgramFile.of(self).as_state()

    def load_state(self, state: Mapping[str, Any], **_: Any) -> None:
        ProgramFile.parse("the state", state).apply(self, "the state")

    def save(self, path: str | FilePath, save_program: bool = False, **options: Any) -> None:
        if FilePath(path).suffix == ".json" and not save_program:
            ProgramFile.of(self).write(FilePath(path))
        else:
            super().save(path, save_program, **options)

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
