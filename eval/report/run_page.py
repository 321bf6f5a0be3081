"""The report of one run."""

from rexgot.eval.compare.grid import difference_between, shared_questions
from rexgot.eval.diagnostics import Diagnostics, Slice, diagnose
from rexgot.eval.headline import METRIC_NAMES, METRICS_NOTE, Difference, metrics_in_order
from rexgot.eval.report import charts
from rexgot.eval.report.browser import browser_data
from rexgot.eval.report.page import Page, Section, settings_table
from rexgot.eval.run_folder import Run
from rexgot.eval.score_tables import cautions, column_tables, estimate_text, slice_table, tag_table
from rexgot.eval.summary import Summary
from rexgot.eval.tables import Table
from rexgot.inference.records import answered

_SETUP = {"settings", "lm", "models", "prior", "shots", "learned", "tuned_by", "data_hash", "usage", "cost", "versions"}


def run_page(run: Run, other: Run | None = None, names: tuple[str, str] = ("first", "second")) -> Page:
    """`names` are those of the two runs, if there are two."""
    summary = run.summary
    # Counted again, so that a run from an earlier release has every column.
    found = diagnose(answered(run.questions, run.records))
    found.by_column = summary.diagnostics.by_column
    metrics = metrics_in_order(found.on_tags)

    runs = {summary.title: run}
    if other:
        runs = {f"{name}: {each.summary.title}": each for name, each in zip(names, (run, other), strict=True)}
    rows = [_score_row(label, each.summary, metrics) for label, each in runs.items()]
    notes = [METRICS_NOTE]
    if other:
        difference = difference_between(run, other)
        rows += _difference_rows(" minus ".join(names), len(shared_questions(run, other)), difference, metrics)
        notes.insert(0, difference.sentence(*names, found.on_tags))
    scores = Table(
        "Scores of the answered questions, with 95% intervals by bootstrap over dialogues.",
        ["Run", *(METRIC_NAMES[metric] for metric in metrics), "Questions", "Failed", "Unparsed paths", "Seconds"],
        rows,
    )
    warnings = [f"{label}: {each}" if other else each for label, own in runs.items() for each in cautions(own.summary)]
    tags = tag_table(found)
    if other:
        tags = [table._replace(caption=f"{table.caption} These are the scores of {names[0]}.") for table in tags]
    sections = [
        Section("Scores", notes, [scores, *tags], warnings=warnings),
        _breakdowns(summary, found),
        Section("Setup", tables=[settings_table("", summary.model_dump(include=_SETUP))]),
    ]
    return Page(f"{summary.title}: {summary.data}", sections, browser_data(runs))


def _score_row(label: str, summary: Summary, metrics: list[str]) -> list[str]:
    scores = [estimate_text(summary, metric) for metric in metrics]
    counts = map(str, (summary.questions, summary.failed, summary.unparsed_paths))
    return [label, *scores, *counts, "cached" if summary.cached else f"{summary.seconds:.1f}"]


def _difference_rows(label: str, shared: int, difference: Difference, metrics: list[str]) -> list[list[str]]:
    """The row of the paired difference, or no row if no question was answered in both runs."""
    if not difference.estimates:
        return []
    scores = [difference.estimates[metric].text(signed=True) for metric in metrics]
    return [[label, *scores, str(shared), "", "", ""]]


def _breakdowns(summary: Summary, found: Diagnostics) -> Section:
    if summary.f1 is None or summary.em is None:
        return Section("Breakdowns", notes=["No question was answered."])
    questions = summary.questions - summary.failed
    everything = Slice(questions=questions, f1=summary.f1, em=summary.em, micro_f1=summary.micro_f1)
    tables = [*column_tables(found), _kinds(everything, found), _counts(found)]
    return Section("Breakdowns", _notes(summary), tables, _figures(found))


def _kinds(everything: Slice, found: Diagnostics) -> Table:
    slices = {"all": everything}
    if found.multi_answer:
        slices["multi-answer"] = found.multi_answer
    if len(found.by_question_type) > 1:
        slices |= {f"type: {name}": each for name, each in found.by_question_type.items()}
    slices |= {f"right options: {name}": each for name, each in found.by_correct_options.items()}
    return slice_table("By kind of question.", "Questions that are", slices, found.on_tags)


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
