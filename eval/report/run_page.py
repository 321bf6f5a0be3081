"""The report of one run."""

from rexgot.eval.compare.grid import difference_between, shared_questions
from rexgot.eval.diagnostics import Diagnostics, Slice
from rexgot.eval.report import charts
from rexgot.eval.report.browser import browser_data
from rexgot.eval.report.page import Page, Section, settings_table
from rexgot.eval.run_folder import Run
from rexgot.eval.statistics import HEADLINE
from rexgot.eval.summary import Summary
from rexgot.eval.tables import Table, cautions, column_tables, tag_table

_SETUP = {"settings", "lm", "models", "prior", "shots", "tuned_by", "data_hash", "usage", "cost", "versions"}


def run_page(run: Run, other: Run | None = None) -> Page:
    summary = run.summary
    runs = {summary.title: run} | ({f"other: {other.summary.title}": other} if other else {})
    rows = [_score_row(label, each.summary) for label, each in runs.items()]
    if other and (difference := difference_between(run, other)):
        rows.append(
            [
                "Paired difference",
                str(len(shared_questions(run, other))),
                "",
                "",
                *(difference[name].text(signed=True) for name in HEADLINE),
                "",
            ]
        )
    scores = Table(
        "Scores of the answered questions, with 95% intervals by bootstrap over dialogues.",
        ["Run", "Questions", "Failed", "Unparsed paths", "F1", "EM", "Seconds"],
        rows,
    )
    warnings = [f"{label}: {each}" if other else each for label, own in runs.items() for each in cautions(own.summary)]
    sections = [
        Section("Scores", tables=[scores], warnings=warnings),
        _diagnostics(summary),
        Section("Setup", tables=[settings_table("", summary.model_dump(include=_SETUP))]),
    ]
    return Page(f"{summary.title}: {summary.data}", sections, browser_data(runs))


def _score_row(label: str, summary: Summary) -> list[str]:
    scores = [summary.intervals[name].text() if summary.intervals else "none" for name in HEADLINE]
    counts = map(str, (summary.questions, summary.failed, summary.unparsed_paths))
    return [label, *counts, *scores, f"{summary.seconds:.1f}"]


def _diagnostics(summary: Summary) -> Section:
    found = summary.diagnostics
    if summary.f1 is None or summary.em is None:
        return Section("Breakdowns", notes=["No question was answered."])
    everything = Slice(questions=summary.questions - summary.failed, f1=summary.f1, em=summary.em)
    slices = {
        "all": everything,
        **({"multi-answer": found.multi_answer} if found.multi_answer else {}),
        **{f"type: {name}": each for name, each in found.by_question_type.items()},
        **{f"right options: {name}": each for name, each in found.by_correct_options.items()},
    }
    rows = [[name, str(each.questions), f"{each.f1:.1f}", f"{each.em:.1f}"] for name, each in slices.items()]
    by_kind = Table("By kind of question.", ["Questions that are", "Questions", "F1", "EM"], rows)
    tables = [*tag_table(found), *column_tables(found), by_kind, _counts(found)]
    notes, figures = [], []
    if summary.mean_selected is not None:
        notes.append(
            f"A question had {summary.mean_selected:.2f} options selected, and {summary.mean_right:.2f} right."
        )
    if lost := found.exclusions:
        notes.append(
            f"Over all paths, step I excluded {lost.right_excluded} of {lost.right_options} right options, of which "
            f"{lost.recovered} came back, and {lost.wrong_excluded} of {lost.wrong_options} wrong ones."
        )
    if fit := found.calibration:
        curve = {
            "this run": [(each.probability, each.share_right) for each in fit.bins],
            "ideal": [(0.0, 0.0), (1.0, 1.0)],
        }
        title = f"Calibration: Brier score {fit.brier:.3f}, expected error {fit.expected_error:.3f}"
        figures.append(charts.points(title, "probability given", "share right", curve, joined=list(curve)))
    if found.review:
        ends = [(100 * each.share, each.em) for each in (found.review[0], found.review[-1])]
        order = {"least certain first": [(100 * each.share, each.em) for each in found.review], "at random": ends}
        figures.append(charts.points("Accuracy after review", "percent of rows reviewed", "EM", order, list(order)))
    return Section("Breakdowns", notes, tables, figures)


def _counts(found: Diagnostics) -> Table:
    cells = {(cell.true, cell.predicted): cell.questions for cell in found.answer_counts}
    columns = sorted({predicted for _, predicted in cells})
    rows = [
        [f"{true} right", *(str(cells.get((true, predicted), 0)) for predicted in columns)]
        for true in sorted({true for true, _ in cells})
    ]
    return Table("Predicted against true answer counts.", ["", *(f"{count} chosen" for count in columns)], rows)
