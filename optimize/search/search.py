"""Running the search: bootstrap, a baseline pass, and then the trials."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import dspy

from rexgot.errors import BudgetError, InputError
from rexgot.eval.compile_record import TrialResult
from rexgot.eval.records import answer_all
from rexgot.eval.runs import Progress, describe_setup
from rexgot.lm.metering import Memo
from rexgot.lm.model import describe
from rexgot.lm.usage import Meter
from rexgot.optimize.options import CompileOptions
from rexgot.optimize.search.demonstrations import bootstrap
from rexgot.optimize.search.objective import Objective, OutOfTimeError
from rexgot.optimize.search.space import Space
from rexgot.optimize.search.study import Study
from rexgot.optimize.split import split
from rexgot.programs.program import Program
from rexgot.question import Question, digest

_DEMONSTRATION_SHARE = 0.12


@dataclass
class Proposal:
    """What an optimizer offers. Without a `program`, the baseline stays."""

    program: Program | None = None
    chosen: int | None = None
    trials: list[TrialResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def search(
    program: Program,
    train: Sequence[Question],
    options: CompileOptions,
    teacher: dspy.BaseLM | None,
    memo: Memo,
    progress: Progress,
) -> Proposal:
    """Demonstrations come from dialogues that are not scored, so no trial is shown its own answers."""
    deadline = time.monotonic() + (options.timeout or math.inf)
    pool, questions = split(train, _DEMONSTRATION_SHARE, options.seed)
    study = Study(_study_name(program, train, options, teacher), options.storage)
    proposal = Proposal()
    try:
        with Meter(max_cost=options.max_cost).running():
            demos = bootstrap(program, pool, teacher) if options.max_demos else {}
            baseline = list(answer_all(program, enumerate(questions)))
            if empty := [name for name, found in demos.items() if not found]:
                proposal.notes.append(f"No demonstration was found for {', '.join(empty)}: no call matched the labels.")
            ever_right = any(record.answer == each.gold for record, each in zip(baseline, questions, strict=True))
            if not ever_right and not any(demos.values()):
                proposal.notes.append("The model was never right, so there was nothing to learn from.")
                return proposal
            sampled = program.with_settings(temperature=1.0).samples_at_random()
            allowance = options.passes * len(train) * fmean(record.usage.tokens for record in baseline)
            space = Space(program, demos, options.max_demos, sampled)
            study.run(Objective(space, questions, options, memo, allowance, deadline), progress)
    except BudgetError as error:
        proposal.notes.append(f"The search ended early: {error}.")
    except OutOfTimeError:
        proposal.notes.append("The search ended early, at --timeout; run the same command to go on.")
    proposal.trials = study.results()
    if best := _best(proposal.trials, options.max_calls_per_question):
        proposal.chosen, proposal.program = best.number, study.program(best.number, program)
    return proposal


def _best(trials: Sequence[TrialResult], most_calls: float | None) -> TrialResult | None:
    finished = [trial for trial in trials if trial.objective is not None]
    allowed = [trial for trial in finished if (trial.calls or 0) <= (most_calls or math.inf)]
    if finished and not allowed:
        fewest = min(trial.calls or 0 for trial in finished)
        raise InputError(f"the cheapest trial makes {fewest:.1f} calls per question; raise --max-calls-per-question")
    return max(allowed, key=lambda trial: trial.objective or 0, default=None)


def _study_name(
    program: Program, train: Sequence[Question], options: CompileOptions, teacher: dspy.BaseLM | None
) -> str:
    """Searches that would score a trial differently never share a study."""
    scoring = options.model_dump(include={"metric", "count_prior", "max_demos", "seed"})
    setup = describe_setup(program, train).model_dump()
    return f"rexgot-{digest([setup, scoring, teacher and describe(teacher)])}"
