"""Running the search: bootstrap, a baseline pass, and then the trials."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import dspy

from rexgot.errors import BudgetError, InputError
from rexgot.eval.compile_record import TrialResult, front
from rexgot.eval.runs import Progress, describe_setup
from rexgot.inference.records import Record, answer_all
from rexgot.lm.metering import Memo
from rexgot.lm.model import describe
from rexgot.lm.usage import Meter
from rexgot.optimize.options import CompileOptions
from rexgot.optimize.rule.cross_validation import assured_gain
from rexgot.optimize.search.demonstrations import Demo, bootstrap
from rexgot.optimize.search.forecast import Forecast
from rexgot.optimize.search.objective import Objective, OutOfTimeError
from rexgot.optimize.search.space import Space
from rexgot.optimize.search.study import Study
from rexgot.optimize.split import split
from rexgot.programs.asking.demonstrations import most_demos
from rexgot.programs.program import Program
from rexgot.question import Question, digest

_DEMONSTRATION_SHARE = 0.12
# More questions would slow every trial down. The rule is fitted on all of them afterwards.
_MOST_SEARCHED = 200
# Few labels cannot tell many trials apart.
_LABELS_PER_TRIAL, _FEWEST_TRIALS, _MOST_TRIALS = 4, 8, 40
# A trial replaces the student's own settings only if it is better by this many standard errors.
_ERRORS = 1.5


@dataclass
class Proposal:
    """What an optimizer offers. Without a `program`, the baseline stays.

    `shown` may be in its demonstrations, and `searched` are all the questions that chose it.
    """

    program: Program | None = None
    chosen: int | None = None
    trials: list[TrialResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    shown: Sequence[Question] = ()
    searched: Sequence[Question] = ()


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
    questions = questions[:_MOST_SEARCHED]
    trials = options.trials or min(max(len(train) // _LABELS_PER_TRIAL, _FEWEST_TRIALS), _MOST_TRIALS)
    study = Study(*_study_name(program, train, options, teacher), options.storage)
    proposal = Proposal(notes=study.notes(), searched=[*pool, *questions])
    baseline: list[Record] = []
    forecast = Forecast(progress, options.passes * (len(pool) + len(questions)), trials, len(train) - len(questions))
    try:
        with Meter(max_cost=options.max_cost).running():
            demos = bootstrap(program, pool, teacher) if options.max_demos else {}
            baseline = _baseline(program, questions, forecast, len(pool) if demos else 0)
            proposal.notes += _missing_demonstrations(demos)
            if _teaches_nothing(program, questions, baseline, demos):
                proposal.notes.append("The model was never right, so there was nothing to learn from.")
                return proposal
            sampled = program.with_settings(temperature=1.0).samples_at_random()
            tokens = fmean(each.usage.tokens for each in baseline)
            allowance = forecast.allowance * tokens
            objective = Objective(
                Space(program, demos, options.max_demos, sampled), questions, options, memo, allowance, deadline
            )
            study.run(objective, trials, lambda done: forecast.report(objective.spent / (tokens or 1), done))
    except BudgetError as error:
        proposal.notes.append(f"The search ended early: {error}.")
    except OutOfTimeError:
        proposal.notes.append("The search ended early, at --timeout; run the same command to go on.")
    proposal.trials = study.results()
    finished = [trial for trial in proposal.trials if trial.objective is not None]
    if baseline and finished:
        proposal.chosen = _choose(finished, study, objective, baseline, proposal.notes)
        _take_chosen(proposal, study, program, pool)
    return proposal


def _missing_demonstrations(demos: Mapping[str, Sequence[Demo]]) -> list[str]:
    steps = [name for name, found in demos.items() if not found]
    note = f"The search went on without demonstrations for {', '.join(steps)}, which got no example right."
    return [note] if steps else []


def _teaches_nothing(
    program: Program, questions: Sequence[Question], baseline: Sequence[Record], demos: Mapping[str, Sequence[Demo]]
) -> bool:
    # Scores can teach the rule even if no answer is right, as when a model says yes to everything.
    if not demos or any(demos.values()) or program.asker().reads_logits:
        return False
    return all(record.answer != question.gold for record, question in zip(baseline, questions, strict=True))


def _take_chosen(proposal: Proposal, study: Study, student: Program, pool: Sequence[Question]) -> None:
    if proposal.chosen is None:
        proposal.program = student.deepcopy()
        return
    proposal.program = study.program(proposal.chosen, student)
    proposal.shown = pool if most_demos(proposal.program) else ()


def _baseline(program: Program, questions: Sequence[Question], forecast: Forecast, spent: int) -> list[Record]:
    records = []
    for record in answer_all(program, enumerate(questions)):
        records.append(record)
        forecast.report(spent + len(records), 0)
    return records


def _choose(
    trials: Sequence[TrialResult], study: Study, objective: Objective, baseline: Sequence[Record], notes: list[str]
) -> int | None:
    """The number of the trial to take; None for the student's own settings."""
    options = objective.options
    most_calls = options.max_calls_per_question or math.inf
    allowed = _within_calls(trials, most_calls)
    if options.min_score is not None:
        if cheapest := _cheapest_reaching(allowed, options.min_score):
            return cheapest.number
        notes.append(f"No trial reached --min-score {options.min_score:g}, so the choice is by accuracy.")
    if fmean(record.usage.calls for record in baseline) <= most_calls:
        judged = objective.judge(baseline)
        own = judged.objectives(baseline)
        tokens = fmean(record.usage.tokens for record in baseline)
        allowed = [trial for trial in allowed if assured_gain(study.objectives(trial.number), own, _ERRORS) > 0]
        allowed = [trial for trial in allowed if (trial.score or 0) > judged.metric or (trial.tokens or 0) < tokens]
    if not allowed:
        notes.append("No trial was clearly better than the program's own settings, so those were kept.")
        return None
    # The front has no trial that a cheaper one equals.
    return max(front(allowed), key=lambda trial: trial.objective or 0).number


def _within_calls(trials: Sequence[TrialResult], most_calls: float) -> list[TrialResult]:
    fewest = min(trial.calls or 0 for trial in trials)
    if fewest > most_calls:
        raise InputError(f"the cheapest trial makes {fewest:.1f} calls per question; raise --max-calls-per-question")
    return [trial for trial in trials if (trial.calls or 0) <= most_calls]


def _cheapest_reaching(trials: Sequence[TrialResult], score: float) -> TrialResult | None:
    enough = [trial for trial in trials if (trial.score or 0) >= score]
    return min(enough, key=lambda trial: (trial.tokens, -(trial.score or 0)), default=None)


def _study_name(
    program: Program, train: Sequence[Question], options: CompileOptions, teacher: dspy.BaseLM | None
) -> tuple[str, str]:
    """The work, and the hardware. Searches that would score a trial differently never share a study."""
    scoring = options.model_dump(include={"metric", "count_prior", "max_demos", "seed"}) | {
        "rule": options.learns("rule")
    }
    setup = describe_setup(program, train).model_dump()
    hardware = [setup["lm"].pop(name, None) for name in ("device", "precision")]
    return digest([setup, scoring, teacher and describe(teacher)]), digest(hardware)
