"""The report of a compiled program."""

from itertools import accumulate

from rexgot.eval.compile_record import CompileRecord, TrialResult, front
from rexgot.eval.headline import METRIC_NAMES, metrics_in_order
from rexgot.eval.report import charts
from rexgot.eval.report.page import Page, Section, settings_table
from rexgot.eval.statistics import Estimates
from rexgot.eval.tables import Table
from rexgot.programs.saving import ProgramFile
from rexgot.programs.settings import BULKY


def outcome_tables(record: CompileRecord) -> list[Table]:
    """What changed, what that gained, and where the gain came from."""
    return _changes_table(record) + _held_out_table(record) + _parts_table(record)


def _changes_table(record: CompileRecord) -> list[Table]:
    if record.changes is None:
        # An older file knows what was chosen, and not what there was before.
        rows = [[each.name, str(each.demos), str(each.samples or "does not run")] for each in record.steps]
        return [Table("What was chosen.", ["Step", "Demonstrations", "Samples"], rows)] if rows else []
    rows = [[each.what, each.before, each.after] for each in record.changes]
    return [Table("What changed.", ["", "From", "To"], rows)] if rows else []


def _held_out_table(record: CompileRecord) -> list[Table]:
    held = record.held_out
    if not held:
        return []
    rows = [
        ["Baseline", *_scores(record, held.baseline), _tokens_cell(held.baseline_tokens), str(held.baseline_failed)],
        [
            "Candidate",
            *_scores(record, held.candidate),
            _tokens_cell(held.candidate_tokens),
            str(held.candidate_failed),
        ],
        ["Gain", *_scores(record, held.gain, signed=True), "", ""],
    ]
    how = "cross-validated" if held.folds else "held-out"
    caption = f"On {held.questions} {how} questions, with 95% intervals."
    return [Table(caption, ["", *_score_names(record), "Tokens", "Failed"], rows)]


def _parts_table(record: CompileRecord) -> list[Table]:
    rows = [[part.name, *_scores(record, part.gain, signed=True)] for part in record.parts]
    caption = "Where the cross-validated gain comes from. Each row adds to those above it."
    return [Table(caption, ["", *_score_names(record)], rows)] if rows else []


def _score_names(record: CompileRecord) -> list[str]:
    return [METRIC_NAMES[name] for name in metrics_in_order(record.on_tags)]


def _scores(record: CompileRecord, estimates: Estimates, signed: bool = False) -> list[str]:
    return [estimates[name].text(signed) if name in estimates else "none" for name in metrics_in_order(record.on_tags)]


def _tokens_cell(tokens: float | None) -> str:
    return "" if tokens is None else f"{tokens:.0f}"


def _trials_table(record: CompileRecord) -> Table:
    caption = (
        "Every trial, on the search questions, whose scores are optimistic. Costs are per question. The objective is "
        "the mean of the score and the probability of the right answer, less a point each time the tokens double."
    )
    columns = ["Trial", METRIC_NAMES[record.metric], "Objective", "Tokens", "Calls", "Settings"]
    return Table(caption, columns, [_trial_row(trial, trial.number == record.chosen) for trial in record.trials])


def _trial_row(trial: TrialResult, chosen: bool) -> list[str]:
    number = f"{trial.number} (chosen)" if chosen else str(trial.number)
    settings = ", ".join(f"{name} {value}" for name, value in trial.parameters.items())
    if trial.score is None:
        return [number, "stopped early", "", "", "", settings]
    return [
        number,
        f"{trial.score:.1f}",
        f"{trial.objective:.1f}",
        f"{trial.tokens:.0f}",
        f"{trial.calls:.1f}",
        settings,
    ]


def compile_page(file: ProgramFile, record: CompileRecord, title: str) -> Page:
    chosen = file.settings.model_dump(exclude=BULKY)
    chosen["demonstrations"] = {
        name.removesuffix(".predict"): len(state["demos"])
        for name, state in file.parameters.items()
        if "demos" in state
    }
    sections = [Section("Outcome", record.notes, outcome_tables(record))]
    finished = [trial for trial in record.trials if trial.score is not None]
    if finished:
        metric = METRIC_NAMES[record.metric]
        note = f"{len(finished)} trials finished, and {len(record.trials) - len(finished)} were pruned."
        figures = [_history_chart(finished, metric), _cost_chart(finished, metric)]
        sections.append(Section("Search", [note], [_trials_table(record)], figures))
    sections.append(Section("Chosen settings", tables=[settings_table("", chosen)]))
    return Page(f"{file.program}, compiled: {title}", sections)


def _history_chart(trials: list[TrialResult], metric: str) -> charts.Chart:
    numbers = [trial.number for trial in trials]
    scores = [trial.score or 0.0 for trial in trials]
    series = {
        "trials": list(zip(numbers, scores, strict=True)),
        "best so far": list(zip(numbers, accumulate(scores, max), strict=True)),
    }
    return charts.points("History", "trial", metric, series, joined=["best so far"])


def _cost_chart(trials: list[TrialResult], metric: str) -> charts.Chart:
    def point(trial: TrialResult) -> tuple[float, float]:
        return trial.tokens or 0.0, trial.score or 0.0

    series = {"trials": [point(trial) for trial in trials], "front": [point(trial) for trial in front(trials)]}
    return charts.points("Accuracy against cost", "tokens per question", metric, series, joined=["front"])
