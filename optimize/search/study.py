"""The Optuna study: opening, resuming and reading it."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import optuna
from optuna.exceptions import StorageInternalError
from optuna.samplers import PartialFixedSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from rexgot.errors import InputError
from rexgot.eval.compile_record import TrialResult
from rexgot.optimize.search.objective import Objective
from rexgot.programs.program import Program
from rexgot.programs.saving import ProgramFile

# After this share of the trials, or of the allowance, only choices that cost no new calls are explored.
_EXPLORING_TRIALS = 0.5
_EXPLORING_ALLOWANCE = 0.9
_HEARTBEAT_SECONDS = 15


class Study:
    """The trials of one piece of `work` on one kind of `hardware`, which several processes may share."""

    def __init__(self, work: str, hardware: str, url: str | None) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner, name = optuna.pruners.MedianPruner(n_startup_trials=3), f"rexgot-{work}-{hardware}"
        with _opening(), warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            # The heartbeat tells a trial that another process is running from one whose process died.
            storage = optuna.storages.RDBStorage(url, heartbeat_interval=_HEARTBEAT_SECONDS) if url else None
            others = optuna.get_all_study_names(storage) if storage else []
            self._study = optuna.create_study(
                study_name=name, storage=storage, direction="maximize", pruner=pruner, load_if_exists=True
            )
            optuna.storages.fail_stale_trials(self._study)
            self._finished()
        self._elsewhere = any(other.startswith(f"rexgot-{work}-") and other != name for other in others)

    def notes(self) -> list[str]:
        note = "The storage has this search on another device or precision. Scores differ there, so no trial is shared."
        return [note] if self._elsewhere else []

    def run(self, objective: Objective, trials: int, finished: Callable[[int], None]) -> None:
        """Run trials until enough have finished, here or in any process that shares the storage."""
        options = objective.options
        self._enqueue_starts(objective)
        while (done := len(self._finished(TrialState.RUNNING))) < trials:
            finished(done)
            # Seeded by the trial, so that a resumed search does not draw the same parameters again.
            sampler = TPESampler(seed=options.seed + len(self._study.get_trials(deepcopy=False)), n_startup_trials=8)
            exploring = done < _EXPLORING_TRIALS * trials
            affordable = objective.spent < _EXPLORING_ALLOWANCE * objective.allowance
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
                if (exploring and affordable) or not self._complete():
                    self._study.sampler = sampler
                else:
                    self._study.sampler = PartialFixedSampler(objective.space.costly(self._study.best_params), sampler)
            self._study.optimize(objective, n_trials=1)
        finished(trials)

    def results(self) -> list[TrialResult]:
        return [
            TrialResult(
                number=trial.number, parameters=trial.params, objective=trial.value, **trial.user_attrs["result"]
            )
            if trial.state == TrialState.COMPLETE
            else TrialResult(number=trial.number, parameters=trial.params)
            for trial in self._finished()
        ]

    def objectives(self, number: int) -> list[float]:
        """What a trial earned on each question."""
        return next(trial.user_attrs["objectives"] for trial in self._complete() if trial.number == number)

    def program(self, number: int, student: Program) -> Program:
        stored = next(trial.user_attrs["program"] for trial in self._complete() if trial.number == number)
        program: Program = student.deepcopy()
        ProgramFile.parse("the study", json.loads(stored)).apply(program, "the study")
        return program

    def _enqueue_starts(self, objective: Objective) -> None:
        """A starting point that was interrupted is queued again."""
        kept = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.WAITING, TrialState.RUNNING)
        taken = {trial.user_attrs.get("start") for trial in self._study.get_trials(deepcopy=False, states=kept)}
        for number, parameters in enumerate(objective.space.starting_points()):
            if number not in taken:
                self._study.enqueue_trial(parameters, user_attrs={"start": number})

    def _complete(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,))

    def _finished(self, *also: TrialState) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED, *also))


@contextmanager
def _opening() -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, StorageInternalError, ImportError, RuntimeError, ValueError) as error:
        # The URL may hold a password, and so may the error's text.
        raise InputError(
            f"cannot open the study ({type(error).__name__}); check --storage, or delete a damaged study file"
        ) from None
