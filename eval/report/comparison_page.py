"""The report of a comparison."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rexgot.eval.compare.experiment import shots_label
from rexgot.eval.compare.grid import Comparison, Row
from rexgot.eval.compare.tables import program_label, published_tables, results_table, warnings_table
from rexgot.eval.report import charts
from rexgot.eval.report.browser import browser_data
from rexgot.eval.report.page import Page, Section
from rexgot.eval.run_folder import Run
from rexgot.eval.statistics import HEADLINE

# Beyond this many answers the page would be slow to open.
_MOST_ANSWERS = 25_000


def comparison_page(comparison: Comparison, folder: Path) -> Page:
    name = _namer(comparison.rows)
    runs: dict[str, Run] = {}
    room = _MOST_ANSWERS
    for row in comparison.rows:
        if not runs or row.questions <= room:
            runs[name(row)] = Run.read(folder / row.runs[0])
            room -= row.questions
    by_folder = {row.runs[0]: name(row) for row in comparison.rows}
    references = {name(row): by_folder[row.reference_run] for row in comparison.rows if row.reference_run}
    left_out = len(comparison.rows) - len(runs)
    notes = [f"{left_out} rows are left out of the browser; report their folders under runs/."] if left_out else []
    sections = [Section("Results", notes, [results_table(comparison), *warnings_table(comparison)])]
    for data in dict.fromkeys(row.data for row in comparison.rows):
        if rows := [row for row in comparison.rows if row.data == data and row.scores]:
            sections.append(Section(f"Figures: {data}", charts=_figures(rows)))
    if comparison.published:
        note = "These figures are the paper's. They were not measured here, and their models and questions differ."
        sections.append(Section("Published results", [note], published_tables(comparison)))
    return Page(comparison.title, sections, browser_data(runs, references))


def _namer(rows: Sequence[Row], with_model: bool = True) -> Callable[[Row], str]:
    """Names a row by its program, and by whatever else varies among `rows`."""
    parts: list[Callable[[Row], str]] = [lambda row: shots_label(row.shots, row.own_demos), lambda row: row.data]
    parts += [lambda row: row.lm] * with_model
    varying = [part for part in parts if len(set(map(part, rows))) > 1]
    return lambda row: ", ".join([program_label(row), *(part(row) for part in varying)])


def _figures(rows: Sequence[Row]) -> list[charts.Chart]:
    name, without_model = _namer(rows), _namer(rows, with_model=False)
    scores = {metric.upper(): {name(row): row.scores[metric] for row in rows} for metric in HEADLINE}
    values = {metric: {label: each.value for label, each in found.items()} for metric, found in scores.items()}
    spans = {
        metric: {label: (each.low, each.high) for label, each in found.items()} for metric, found in scores.items()
    }
    multi = {name(row): row.diagnostics.multi_answer.f1 for row in rows if row.diagnostics.multi_answer}
    by_count = {
        name(row): [(int(count), each.f1) for count, each in row.diagnostics.by_correct_options.items()] for row in rows
    }
    by_model = {
        lm: {without_model(row): row.scores["f1"].value for row in rows if row.lm == lm}
        for lm in dict.fromkeys(row.lm for row in rows)
    }
    cost = {name(row): [(row.tokens, row.scores["f1"].value)] for row in rows}
    return [
        charts.bars("Programs, with 95% intervals", "percent", values, spans),
        charts.bars(
            "All against multi-answer questions",
            "F1",
            {"all": values["F1"]} | ({"multi-answer": multi} if multi else {}),
        ),
        charts.points("By number of correct options", "correct options", "F1", by_count, joined=list(by_count)),
        charts.bars(f"By model: {', '.join(by_model)}", "F1", by_model),
        charts.points("Accuracy against cost", "tokens per question", "F1", cost),
    ]
