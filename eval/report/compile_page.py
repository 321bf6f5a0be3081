"""The report of a compiled program."""

from itertools import accumulate

from rexgot.eval.compile_record import CompileRecord, front
from rexgot.eval.report import charts
from rexgot.eval.report.page import Page, Section, settings_table
from rexgot.eval.tables import Table
from rexgot.programs.saving import ProgramFile
from rexgot.programs.settings import BULKY

_SCORES = {"f1": "F1", "em": "EM", "micro_f1": "F1 of yes"}


def held_out_table(record: CompileRecord) -> list[Table]:
    if not (held := record.held_out):
        return []
    rows = [
        [
            label,
            *(estimates[name].text(label == "Gain") if name in estimates else "none" for name in _SCORES),
            "" if tokens is None else f"{tokens:.0f}",
            failed,
        ]
        for label, estimates, tokens, failed in (
            ("Baseline", held.baseline, held.baseline_tokens, str(held.baseline_failed)),
            ("Candidate", held.candidate, held.candidate_tokens, str(held.candidate_failed)),
            ("Gain", held.gain, None, ""),
        )
    ]
    how = f"questions, cross-validated in {held.folds} folds" if held.folds else "held-out questions"
    return [Table(f"On {held.questions} {how}, with 95% intervals.", ["", *_SCORES.values(), "Tokens", "Failed"], rows)]


def steps_table(record: CompileRecord) -> list[Table]:
    rows = [[each.name, str(each.demos), str(each.samples or "does not run")] for each in record.steps]
    return [Table("What was chosen.", ["Step", "Demonstrations", "Samples"], rows)] if rows else []


def front_table(record: CompileRecord) -> list[Table]:
    shown = front(record.trials)
    shown += [trial for trial in record.trials if trial.number == record.chosen and trial not in shown]
    rows = [
        [
            f"{each.number}{' (chosen)' * (each.number == record.chosen)}",
            f"{each.score:.1f}",
            f"{each.tokens:.0f}",
            f"{each.calls:.1f}",
        ]
        for each in shown
    ]
    caption = "The front on the search questions, whose scores are optimistic. Costs are per question."
    return [Table(caption, ["Trial", record.metric.upper(), "Tokens", "Calls"], rows)] if rows else []


def compile_page(file: ProgramFile, record: CompileRecord, title: str) -> Page:
    chosen = file.settings.model_dump(exclude=BULKY) | {
        "demonstrations": {
            name.removesuffix(".predict"): len(state["demos"])
            for name, state in file.parameters.items()
            if "demos" in state
        }
    }
    sections = [Section("Outcome", record.notes, steps_table(record) + held_out_table(record))]
    finished = [trial for trial in record.trials if trial.score is not None]
    if finished:
        metric = record.metric.upper()
        history = [(trial.number, trial.score or 0.0) for trial in finished]
        best = list(
            zip((number for number, _ in history), accumulate((score for _, score in history), max), strict=True)
        )
        costs = {
            label: [(trial.tokens or 0.0, trial.score or 0.0) for trial in trials]
            for label, trials in (("trials", finished), ("front", front(finished)))
        }
        figures = [
            charts.points("History", "trial", metric, {"trials": history, "best so far": best}, ["best so far"]),
            charts.points("Accuracy against cost", "tokens per question", metric, costs, ["front"]),
        ]
        note = f"{len(finished)} trials finished, and {len(record.trials) - len(finished)} were pruned."
        sections.append(Section("Search", [note], front_table(record), figures))
    sections.append(Section("Chosen settings", tables=[settings_table("", chosen)]))
    return Page(f"{file.program}, compiled: {title}", sections)
