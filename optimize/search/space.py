"""The search space: how a trial's parameters become a program."""

from dataclasses import dataclass
from typing import Any

from optuna import Trial

from rexgot.optimize.search.demonstrations import Demo, predictors_by_name
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program
from rexgot.programs.reasoning import ScoredVersion1
from rexgot.programs.settings import StepSettings
from rexgot.programs.step import Step

_MOST_SAMPLES = 2
_MOST_PATHS = {"scored": 3, "written": 5}
# A written path votes 0 or 1, so a margin of 1 takes two paths that agree.
_EARLY_STOPS = {"scored": (None, 0.05, 0.1, 0.15, 0.25), "written": (None, 1.0, 1.5)}
_DOUBTS = (None, 0.0, 0.05, 0.15, 0.3)
_TEMPERATURES = (0.0, 0.4, 0.7, 1.0)


@dataclass(frozen=True)
class Space:
    """`program` has its reasoning set. `sampled` says whether temperature changes anything."""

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
        return "scored" if isinstance(self.program.reasoning(), ScoredVersion1) else "written"

    @property
    def _skips(self) -> bool:
        return self._reasoning == "scored" and len(self.program.steps) > 1

    def build(self, trial: Trial) -> Program:
        program = self.program.with_settings(**self._settings(trial) if self.votes else {})
        for name, predictor in predictors_by_name(program).items():
            predictor.demos = self._demos(trial, name)
        return program

    def _settings(self, trial: Trial) -> dict[str, Any]:
        paths = trial.suggest_int("paths", 1, _MOST_PATHS[self._reasoning])
        settings: dict[str, Any] = {"paths": paths, "early_stop": None, "focus": None, "rule": None}
        if self._skips:
            settings["doubt"] = trial.suggest_categorical("doubt", _DOUBTS)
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
        plain: dict[str, Any] = {"vote": "option", "doubt": 0.15, "temperature": 0.7}
        plain |= {f"{step.name}.weight": 1.0 for step in self.program.steps} | self.costly({})
        most, stops = _MOST_PATHS[self._reasoning], _EARLY_STOPS[self._reasoning]
        cheapest = plain | {"paths": 1, "temperature": 0.0}
        shown = [name for name, pool in self.demos.items() if pool and self.most_demos]
        wider = [plain | {"paths": most, "early_stop": stop} for stop in (None, stops[len(stops) // 2])]
        return [
            cheapest,
            *([cheapest | {"doubt": 0.0}] if self.votes and self._skips else ()),
            *(wider if self.votes else ()),
            *(cheapest | {f"{name}.demos": 1, f"{name}.first_demo": 0} for name in shown),
        ]

    def costly(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Those of a trial's parameters that change what the model is asked."""
        plain = {f"{step.name}.samples": 1 for step in self.program.steps}
        plain |= {f"{name}.demos": 0 for name in predictors_by_name(self.program)}
        return plain | {
            name: value
            for name, value in parameters.items()
            if name in ("temperature", "doubt") or name.endswith((".samples", ".demos", ".first_demo"))
        }

    def _step_settings(self, trial: Trial, step: Step) -> StepSettings:
        chosen: dict[str, Any] = {"samples": trial.suggest_int(f"{step.name}.samples", 1, _MOST_SAMPLES)}
        if self._skips:
            chosen["weight"] = trial.suggest_float(f"{step.name}.weight", 0.5, 1.5, step=0.25)
        # A fine-tuned step keeps to the template that it was taught.
        return self.program.settings.steps.get(step.name, StepSettings()).model_copy(update=chosen)

    def _demos(self, trial: Trial, name: str) -> list[Demo]:
        pool = self.demos.get(name, [])
        count = trial.suggest_int(f"{name}.demos", 0, min(self.most_demos, len(pool)))
        first = trial.suggest_int(f"{name}.first_demo", 0, len(pool) - 1) if count else 0
        return (pool[first:] + pool[:first])[:count]
