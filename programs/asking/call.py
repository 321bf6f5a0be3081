"""All that is known when a step is called: its question, its inputs, and the path that it is on."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

import dspy

from rexgot.lm.model import with_weights
from rexgot.programs.asking.askers import Asker, Sample
from rexgot.programs.asking.forms import Form
from rexgot.programs.asking.templates import Listed, OnePass, Scoring, Template
from rexgot.programs.evidence import Role, Source
from rexgot.programs.graph import StepResult
from rexgot.programs.settings import Settings, StepSettings
from rexgot.programs.trail import Trail, joined
from rexgot.question import Question

ShownShots = Literal["all", "others", "nearest", "none"]
"""`others` are those on other dialogues. Of these, `nearest` takes the template's `nearest_shots` most alike."""


class Responder(Protocol):
    """Takes the steps' requests in place of the model. `stand_in.py` has one."""

    every_option: bool

    def reply_to(self, request: Any) -> dspy.Prediction: ...


@dataclass(frozen=True)
class PathContext:
    """What the steps know of the path that they are on.

    Attributes:
        exact: Whether the caller chose the number of paths, and so gets the paper's calls however long the list.
        shots: Which of a predictor's demonstrations its prompts show.
        first_steps: The first path's steps, whose verdicts may stand for the options outside `focus`.
    """

    settings: Settings = field(default_factory=Settings)
    exact: bool = False
    shots: ShownShots = "all"
    index: int = 0
    focus: Sequence[int] = ()
    first_steps: Sequence[StepResult] = ()
    stand_in: Responder | None = None

    def entered(self) -> AbstractContextManager[None]:
        return dspy.context(rexgot_path=self)

    @property
    def every_option(self) -> bool:
        """Whether each step asks about every option and the whole dialogue, as training wants."""
        return bool(self.stand_in and self.stand_in.every_option)


def current_path() -> PathContext:
    """A step that is called alone is on a path of its own."""
    return dspy.settings.get("rexgot_path") or PathContext()


@dataclass(frozen=True)
class Call:
    """One call of the step `name`.

    Attributes:
        predict: The step's module, which is its `predictor` or holds it.
        is_own: Whether it is a user's own step, whose prompt comes from its signature.
        inputs: Those beside the question.
        trails: What lies behind each input that holds an earlier step's verdicts.
    """

    name: str
    predict: dspy.Module
    predictor: dspy.Predict
    form: Form
    lm: dspy.BaseLM
    asker: Asker
    is_own: bool
    question: Question
    inputs: Mapping[str, Any]
    trails: Mapping[str, Trail]
    path: PathContext

    @cached_property
    def earlier(self) -> Trail | None:
        """All that the steps before this one found. None for a first step."""
        return joined(list(self.trails.values())) if self.trails else None

    @cached_property
    def step_settings(self) -> StepSettings:
        return self.path.settings.steps.get(self.name, StepSettings())

    @cached_property
    def samples(self) -> list[Sample]:
        count = max(1, self.step_settings.samples)
        numbers = range(self.path.index * count, (self.path.index + 1) * count)
        return [sample for number in numbers for sample in self.asker.samples(self.step_settings, number)]

    @property
    def template(self) -> Template:
        """That of the first sample."""
        return self.samples[0].template

    @property
    def is_one_pass(self) -> bool:
        return isinstance(self.template, OnePass)

    @property
    def most_refined(self) -> int:
        return self.template.refines if isinstance(self.template, Scoring) else 0

    @cached_property
    def role(self) -> Role:
        if self.is_own:
            return "adds"
        can_refine = self.is_one_pass or self.most_refined
        return "refines" if can_refine and self._follows_scores_of_this_model() else "scores"

    def _follows_scores_of_this_model(self) -> bool:
        if self.earlier is None:
            return False
        firsts = [first.source for first in map(self.earlier.first_score, self.earlier.evidence) if first]
        return bool(firsts) and all(each.per_option and each.profile == self.asker.profile.name for each in firsts)

    @cached_property
    def has_long_list(self) -> bool:
        """Whether writing about each option in turn would take too many calls."""
        profile = self.asker.profile
        if self.asker.reads_logits or self.path.exact or not profile.options_per_call:
            return False
        return len(self.question.options) > profile.longest_list

    @property
    def is_fine_tuned(self) -> bool:
        weights = self.path.settings.weights
        return weights is not None and self.name in weights.steps

    @property
    def _is_beyond_calibration(self) -> bool:
        weights = self.path.settings.weights
        return self.is_fine_tuned and weights is not None and not weights.calibrated

    def source(self, template: Template) -> Source:
        return Source(
            step=self.name,
            template=template.name,
            profile=self.asker.profile.name,
            role=self.role,
            weight=self.step_settings.weight,
            per_option=self.form.per_option or isinstance(template, OnePass),
            anchored=isinstance(template, Listed) and bool(template.anchor),
            fine_tuned=self._is_beyond_calibration and self.role == "scores",
        )

    def model_for(self, template: Template) -> dspy.BaseLM:
        """The model on the user's fine-tuned weights, on the profile's adapter, or as it is."""
        if self.is_fine_tuned:
            weights = self.path.settings.weights
        else:
            weights = self.asker.profile.adapter_weights if template.uses_lora else None
        return with_weights(self.lm, weights) if weights else self.lm
