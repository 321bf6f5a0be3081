"""The report of a compiled program."""

from itertools import accumulate

from rexgot.eval.compile_record import CompileRecord, TrialResult, front
from rexgot.eval.report import charts
from rexgot.eval.report.page import Page, Section, settings_table
from rexgot.eval.statistics import Estimates
from rexgot.eval.tables import Table
from rexgot.programs.saving import ProgramFile
from rexgot.programs.settings import BULKY

_SCORES = {"f1": "F1", "em": "EM", "micro_f1": "F1 of yes"}


def held_out_table(record: CompileRecord) -> list[Table]:
    held = record.held_out
    if not held:
        return []
    rows = [
        ["Baseline", *_score_cells(held.baseline), _tokens_cell(held.baseline_tokens), str(held.baseline_failed)],
        ["Candidate", *_score_cells(held.candidate), _tokens_cell(held.candidate_tokens), str(held.candidate_failed)],
        ["Gain", *_score_cells(held.gain, signed=True), "", ""],
    ]
    how = f"questions, cross-validated in {held.folds} folds" if held.folds else "held-out questions"
    return [Table(f"On {held.questions} {how}, with 95% intervals.", ["", *_SCORES.values(), "Tokens", "Failed"], rows)]


def _score_cells(estimates: Estimates, signed: bool = False) -> list[str]:
    return [estimates[name].text(signed) if name in estimates else "none" for name in _SCORES]


def _tokens_cell(tokens: float | None) -> str:
    return "" if tokens is None else f"{tokens:.0f}"


def steps_table(record: CompileRecord) -> list[Table]:
    rows = [[each.name, str(each.demos), str(each.samples or "does not run")] for each in record.steps]
    return [Table("What was chosen.", ["Step", "Demonstrations", "Samples"], rows)] if rows else []


def front_table(record: CompileRecord) -> list[Table]:
    shown = front(record.trials)
    shown += [trial for trial in record.trials if trial.number == record.chosen and trial not in shown]
    rows = [
        [
            f"{each.number} (chosen)" if each.number == record.chosen else str(each.number),
            f"{each.score:.1f}",
            f"{each.tokens:.0f}",
            f"{each.calls:.1f}",
        ]
        for each in shown
    ]
    caption = "The front on the search questions, whose scores are optimistic. Costs are per question."
    return [Table(caption, ["Trial", record.metric.upper(), "Tokens", "Calls"], rows)] if rows else []


def compile_page(file: ProgramFile, record: CompileRecord, title: str) -> Page:
    chosen = file.settings.model_dump(exclude=BULKY)
    chosen["demonstrations"] = {
        name.removesuffix(".predict"): len(state["demos"])
        for name, state in file.parameters.items()
        if "demos" in state
    }
    sections = [Section("Outcome", record.notes, steps_table(record) + held_out_table(record))]
    finished = [trial for trial in record.trials if trial.score is not None]
    if finished:
        metric = record.metric.upper()
        note = f"{len(finished)} trials finished, and {len(record.trials) - len(finished)} were pruned."
        figures = [_history_chart(finished, metric), _cost_chart(finished, metric)]
        sections.append(Section("Search", [note], front_table(record), figures))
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
