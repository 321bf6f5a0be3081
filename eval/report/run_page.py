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
    runs = {summary.title: run}
    if other:
        runs[f"other: {other.summary.title}"] = other
    rows = [_score_row(label, each.summary) for label, each in runs.items()]
    if other:
        rows += _difference_rows(run, other)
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


def _difference_rows(run: Run, other: Run) -> list[list[str]]:
    """The row of the paired difference, or no row if no question was answered in both runs."""
    difference = difference_between(run, other)
    if not difference:
        return []
    shared = len(shared_questions(run, other))
    scores = [difference[name].text(signed=True) for name in HEADLINE]
    return [["Paired difference", str(shared), "", "", *scores, ""]]


def _score_row(label: str, summary: Summary) -> list[str]:
    scores = [summary.intervals[name].text() if summary.intervals else "none" for name in HEADLINE]
    counts = map(str, (summary.questions, summary.failed, summary.unparsed_paths))
    return [label, *counts, *scores, f"{summary.seconds:.1f}"]


def _diagnostics(summary: Summary) -> Section:
    found = summary.diagnostics
    if summary.f1 is None or summary.em is None:
        return Section("Breakdowns", notes=["No question was answered."])
    everything = Slice(questions=summary.questions - summary.failed, f1=summary.f1, em=summary.em)
    tables = [*tag_table(found), *column_tables(found), _kinds(everything, found), _counts(found)]
    return Section("Breakdowns", _notes(summary), tables, _figures(found))


def _kinds(everything: Slice, found: Diagnostics) -> Table:
    slices = {"all": everything}
    if found.multi_answer:
        slices["multi-answer"] = found.multi_answer
    slices |= {f"type: {name}": each for name, each in found.by_question_type.items()}
    slices |= {f"right options: {name}": each for name, each in found.by_correct_options.items()}
    rows = [[name, str(each.questions), f"{each.f1:.1f}", f"{each.em:.1f}"] for name, each in slices.items()]
    return Table("By kind of question.", ["Questions that are", "Questions", "F1", "EM"], rows)


def _notes(summary: Summary) -> list[str]:
    notes = []
    if summary.mean_selected is not None:
        notes.append(
            f"A question had {summary.mean_selected:.2f} options selected, and {summary.mean_right:.2f} right."
        )
    lost = summary.diagnostics.exclusions
    if lost:
        notes.append(
            f"Over all paths, step I excluded {lost.right_excluded} of {lost.right_options} right options, of which "
            f"{lost.recovered} came back, and {lost.wrong_excluded} of {lost.wrong_options} wrong ones."
        )
    return notes


def _figures(found: Diagnostics) -> list[charts.Chart]:
    figures = []
    calibration = found.calibration
    if calibration:
        curves = {
            "this run": [(each.probability, each.share_right) for each in calibration.bins],
            "ideal": [(0.0, 0.0), (1.0, 1.0)],
        }
        title = f"Calibration: Brier score {calibration.brier:.3f}, expected error {calibration.expected_error:.3f}"
        figures.append(charts.points(title, "probability given", "share right", curves, joined=list(curves)))
    if found.review:
        reviewed = [(100 * each.share, each.em) for each in found.review]
        orders = {"least certain first": reviewed, "at random": [reviewed[0], reviewed[-1]]}
        figures.append(charts.points("Accuracy after review", "percent of rows reviewed", "EM", orders, list(orders)))
    return figures


def _counts(found: Diagnostics) -> Table:
    cells = {(cell.true, cell.predicted): cell.questions for cell in found.answer_counts}
    columns = sorted({predicted for _, predicted in cells})
    rows = [
        [f"{true} right", *(str(cells.get((true, predicted), 0)) for predicted in columns)]
        for true in sorted({true for true, _ in cells})
    ]
    return Table("Predicted against true answer counts.", ["", *(f"{count} chosen" for count in columns)], rows)
