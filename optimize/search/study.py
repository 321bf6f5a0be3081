"""The Optuna study: opening, resuming and reading it."""

import json
import warnings

import optuna
from optuna.samplers import PartialFixedSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from rexgot.errors import InputError
from rexgot.eval.compile_record import TrialResult
from rexgot.eval.runs import Progress
from rexgot.optimize.search.objective import Objective
from rexgot.programs.program import Program
from rexgot.programs.saving import ProgramFile

# After this share of the trials, or of the allowance, only choices that cost no new calls are explored.
_EXPLORING_TRIALS = 0.5
_EXPLORING_ALLOWANCE = 0.9


class Study:
    def __init__(self, name: str, storage: str | None) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
        try:
            self._study = optuna.create_study(
                study_name=name, storage=storage, direction="maximize", pruner=pruner, load_if_exists=True
            )
        except (SQLAlchemyError, ImportError, RuntimeError, ValueError) as error:
            # The URL may hold a password, and so may the error's text.
            raise InputError(
                f"cannot open the study ({type(error).__name__}); check --storage, or delete a damaged study file"
            ) from None

    def run(self, objective: Objective, progress: Progress) -> None:
        """Run trials until enough have finished, here or in any process that shares the storage."""
        options = objective.options
        self._enqueue_starts(objective)
        while (done := len(self._finished())) < options.trials:
            progress(done, options.trials)
            # Seeded by the trial, so that a resumed search does not draw the same parameters again.
            sampler = TPESampler(seed=options.seed + len(self._study.get_trials(deepcopy=False)), n_startup_trials=8)
            exploring = done < _EXPLORING_TRIALS * options.trials
            affordable = objective.spent < _EXPLORING_ALLOWANCE * objective.allowance
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
                if (exploring and affordable) or not self._complete():
                    self._study.sampler = sampler
                else:
                    self._study.sampler = PartialFixedSampler(objective.space.costly(self._study.best_params), sampler)
            self._study.optimize(objective, n_trials=1)
        progress(options.trials, options.trials)

    def results(self) -> list[TrialResult]:
        return [
            TrialResult(
                number=trial.number, parameters=trial.params, objective=trial.value, **trial.user_attrs["result"]
            )
            if trial.state == TrialState.COMPLETE
            else TrialResult(number=trial.number, parameters=trial.params)
            for trial in self._finished()
        ]

    def program(self, number: int, student: Program) -> Program:
        stored = next(trial.user_attrs["program"] for trial in self._complete() if trial.number == number)
        program: Program = student.deepcopy()
        ProgramFile.parse("the study", json.loads(stored)).apply(program, "the study")
        return program

    def _enqueue_starts(self, objective: Objective) -> None:
        """A starting point that was interrupted is queued again."""
        kept = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.WAITING)
        taken = {trial.user_attrs.get("start") for trial in self._study.get_trials(deepcopy=False, states=kept)}
        for number, parameters in enumerate(objective.space.starting_points()):
            if number not in taken:
                self._study.enqueue_trial(parameters, user_attrs={"start": number})

    def _complete(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,))

    def _finished(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))
