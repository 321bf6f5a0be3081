"""The search space: how a trial's parameters become a program."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from optuna import Trial

from rexgot.optimize.search.demonstrations import Demo, predictors_by_name
from rexgot.programs.asking.templates import OnePass, Template
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program
from rexgot.programs.settings import StepSettings
from rexgot.programs.step import Step

_MOST_SAMPLES = 2
_MOST_PATHS = {"scored": 3, "written": 5}
# A written path votes 0 or 1, so a margin of 1 takes two paths that agree.
_EARLY_STOPS = {"scored": (None, 0.05, 0.1, 0.15, 0.25), "written": (None, 1.0, 1.5)}
_DOUBTS = (None, 0.0, 0.1, 0.15, 0.3, 0.4)
_EXCLUSIONS = (None, 0.01, 0.15, 0.3)
_TEMPERATURES = (0.0, 0.4, 0.7, 1.0)


@dataclass(frozen=True)
class Space:
    """Only what can change this program's answers or cost. `sampled` says whether temperature does."""

    program: Program
    demos: dict[str, list[Demo]]
    most_demos: int
    sampled: bool

    @property
    def votes(self) -> bool:
        """A plain module has no paths and no decision rule, so only its demonstrations are searched."""
        return not isinstance(self.program, OwnModule)

    @property
    def _reasoning(self) -> str:
        """A local model's written paths give probabilities too."""
        return "scored" if self.program.asker().reads_logits else "written"

    @cached_property
    def _templates(self) -> dict[str, Template]:
        """Each step's first. A one-pass step leaves nothing to later ones that have the same."""
        settings = self.program.settings
        found: dict[str, Template] = {}
        for step in self.program.steps:
            own = settings.steps.get(step.name, StepSettings())
            template = step.asker(settings.reasoning).samples(own, 0)[0].template
            if step.is_own or not (isinstance(template, OnePass) and found):
                found[step.name] = template
        return found

    @property
    def _skips(self) -> bool:
        return self._reasoning == "scored" and len(self._templates) > 1

    @property
    def _excludes(self) -> bool:
        return self._skips and isinstance(self._templates.get("exclude"), OnePass)

    @property
    def _most_paths(self) -> int:
        return _MOST_PATHS[self._reasoning] if any(map(self._varies, self.program.steps)) else 1

    def _varies(self, step: Step) -> bool:
        """Whether a second sample can differ from the first: by chance, or by another order of a list."""
        template = self._templates.get(step.name)
        return bool(template and (self.sampled or not (isinstance(template, OnePass) or step.form.per_option)))

    def build(self, trial: Trial) -> Program:
        program = self.program.with_settings(**self._settings(trial) if self.votes else {})
        for name, predictor in predictors_by_name(program).items():
            predictor.demos = self._demos(trial, name)
        return program

    def _settings(self, trial: Trial) -> dict[str, Any]:
        paths = trial.suggest_int("paths", 1, self._most_paths)
        settings: dict[str, Any] = {"paths": paths, "early_stop": None, "focus": None, "rule": None}
        if self._skips:
            settings["doubt"] = trial.suggest_categorical("doubt", _DOUBTS)
        if self._excludes:
            settings["exclusion"] = trial.suggest_categorical("exclusion", _EXCLUSIONS)
        if paths > 1:
            settings["early_stop"] = trial.suggest_categorical("early_stop", _EARLY_STOPS[self._reasoning])
            if self._reasoning == "written":
                settings["focus"] = settings["early_stop"]
            settings["vote"] = trial.suggest_categorical("vote", ("option", "path"))
        if self.sampled:
            settings["temperature"] = trial.suggest_categorical("temperature", _TEMPERATURES)
        settings["steps"] = {step.name: self._step_settings(trial, step) for step in self.program.steps}
        return settings

    def starting_points(self) -> list[dict[str, Any]]:
        """One path, then fewer steps, every path, an early stop, and a demonstration for each step in turn.

        Random trials change many things at once, so few that have demonstrations are cheap enough to finish.
        """
        plain: dict[str, Any] = {"vote": "option", "exclusion": None, "temperature": 0.7}
        plain["doubt"] = doubt if (doubt := self.program.resolved_settings().doubt) in _DOUBTS else None
        plain |= {f"{step.name}.weight": 1.0 for step in self.program.steps} | self.costly({})
        cheapest = plain | {"paths": 1, "temperature": 0.0}
        points = [cheapest]
        if self.votes and self._skips:
            points.append(cheapest | {"doubt": 0.0})
            points += [cheapest | {f"{step.name}.samples": 0} for step in self.program.steps if self._may_drop(step)]
        if self.votes and self._most_paths > 1:
            stops = _EARLY_STOPS[self._reasoning]
            points += [
                plain | {"paths": self._most_paths, "early_stop": stop} for stop in (None, stops[len(stops) // 2])
            ]
        shown = [name for name, pool in self.demos.items() if pool and self.most_demos]
        return points + [cheapest | {f"{name}.demos": 1, f"{name}.first_demo": 0} for name in shown]

    def _may_drop(self, step: Step) -> bool:
        """A user's own step may enforce a rule that the labels say nothing of."""
        return step is not self.program.steps[0] and not step.is_own

    def costly(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Those of a trial's parameters that change what the model is asked."""
        plain = {f"{step.name}.samples": 1 for step in self.program.steps}
        plain |= {f"{name}.demos": 0 for name in predictors_by_name(self.program)}
        return plain | {
            name: value
            for name, value in parameters.items()
            if name in ("temperature", "doubt", "exclusion") or name.endswith((".samples", ".demos", ".first_demo"))
        }

    def _step_settings(self, trial: Trial, step: Step) -> StepSettings:
        chosen: dict[str, Any] = {}
        if step.name in self._templates:
            fewest = 0 if self._may_drop(step) else 1
            most = _MOST_SAMPLES if self._varies(step) else 1
            chosen["samples"] = trial.suggest_int(f"{step.name}.samples", fewest, most) if fewest < most else 1
        if self._skips and chosen.get("samples"):
            chosen["weight"] = trial.suggest_float(f"{step.name}.weight", 0.5, 1.5, step=0.25)
        # A fine-tuned step keeps to the template that it was taught.
        return self.program.settings.steps.get(step.name, StepSettings()).model_copy(update=chosen)

    def _demos(self, trial: Trial, name: str) -> list[Demo]:
        if not (pool := self.demos.get(name)) or not self.most_demos:
            return []
        count = trial.suggest_int(f"{name}.demos", 0, min(self.most_demos, len(pool)))
        first = trial.suggest_int(f"{name}.first_demo", 0, len(pool) - 1) if count else 0
        return (pool[first:] + pool[:first])[:count]
