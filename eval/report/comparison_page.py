"""The report of a comparison."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rexgot.eval.compare.experiment import shots_label
from rexgot.eval.compare.grid import Comparison, Row
from rexgot.eval.compare.tables import findings, program_label, published_tables, results_table, warnings_table
from rexgot.eval.headline import METRIC_NAMES, METRICS_NOTE, headline
from rexgot.eval.report import charts
from rexgot.eval.report.browser import browser_data
from rexgot.eval.report.page import Page, Section
from rexgot.eval.run_folder import Run

# Beyond this many answers the page would be slow to open.
_MOST_ANSWERS = 25_000


def comparison_page(comparison: Comparison, folder: Path) -> Page:
    name = _namer(comparison.rows)
    runs = _runs_to_browse(comparison.rows, name, folder)
    by_folder = {row.runs[0]: name(row) for row in comparison.rows}
    references = {name(row): by_folder[row.reference_run] for row in comparison.rows if row.reference_run}
    left_out = len(comparison.rows) - len(runs)
    notes = [*findings(comparison), METRICS_NOTE]
    if left_out:
        notes.append(f"{left_out} rows are left out of the browser; report their folders under runs/.")
    sections = [Section("Results", notes, [results_table(comparison), *warnings_table(comparison)])]
    sections += _figure_sections(comparison.rows)
    if comparison.published:
        note = "These figures are the paper's. They were not measured here, and their models and questions differ."
        sections.append(Section("Published results", [note], published_tables(comparison)))
    return Page(comparison.title, sections, browser_data(runs, references))


def _runs_to_browse(rows: Sequence[Row], name: Callable[[Row], str], folder: Path) -> dict[str, Run]:
    """The first seed's run of each row that the page has room for, and always that of the first row."""
    runs: dict[str, Run] = {}
    room = _MOST_ANSWERS
    for row in rows:
        if not runs or row.questions <= room:
            runs[name(row)] = Run.read(folder / row.runs[0])
            room -= row.questions
    return runs


def _figure_sections(rows: Sequence[Row]) -> list[Section]:
    """A section of charts for each data set that has scores."""
    sections = []
    for data in dict.fromkeys(row.data for row in rows):
        scored = [row for row in rows if row.data == data and row.scores]
        if scored:
            sections.append(Section(f"Figures: {data}", charts=_figures(scored)))
    return sections


def _namer(rows: Sequence[Row], with_model: bool = True) -> Callable[[Row], str]:
    """Names a row by its program, and by whatever else varies among `rows`."""
    parts: list[Callable[[Row], str]] = [
        lambda row: shots_label(row.shots, row.own_demos, row.learned),
        lambda row: row.data,
    ]
    if with_model:
        parts.append(lambda row: row.lm)
    varying = [part for part in parts if len(set(map(part, rows))) > 1]
    return lambda row: ", ".join([program_label(row), *(part(row) for part in varying)])


def _figures(rows: Sequence[Row]) -> list[charts.Chart]:
    """The charts of one data set."""
    name = _namer(rows)
    named = {name(row): row for row in rows}
    metrics = headline(any(row.diagnostics.on_tags for row in rows))
    # A comparison from an earlier release has only F1 for each kind of question.
    slices = [each for row in rows for each in row.diagnostics.by_correct_options.values()]
    by_kind = metrics[0] if any(getattr(each, metrics[0]) is not None for each in slices) else "f1"
    return [
        _scores_chart(named, metrics),
        _multi_answer_chart(named, by_kind),
        _answer_count_chart(named, by_kind),
        _models_chart(rows, metrics[0]),
        _cost_chart(named, metrics[0]),
    ]


def _scores_chart(named: dict[str, Row], metrics: Sequence[str]) -> charts.Chart:
    values = {}
    spans = {}
    for metric in metrics:
        scores = {name: row.scores[metric] for name, row in named.items()}
        values[METRIC_NAMES[metric]] = {name: score.value for name, score in scores.items()}
        spans[METRIC_NAMES[metric]] = {name: (score.low, score.high) for name, score in scores.items()}
    return charts.bars("Programs, with 95% intervals", "percent", values, spans)


def _multi_answer_chart(named: dict[str, Row], metric: str) -> charts.Chart:
    series = {"all": {name: row.scores[metric].value for name, row in named.items()}}
    for name, row in named.items():
        if row.diagnostics.multi_answer:
            series.setdefault("multi-answer", {})[name] = getattr(row.diagnostics.multi_answer, metric)
    return charts.bars("All against multi-answer questions", METRIC_NAMES[metric], series)


def _answer_count_chart(named: dict[str, Row], metric: str) -> charts.Chart:
    series = {}
    for name, row in named.items():
        scores = {int(count): getattr(each, metric) for count, each in row.diagnostics.by_correct_options.items()}
        series[name] = [(count, score) for count, score in scores.items() if score is not None]
    return charts.points("By number of correct options", "correct options", METRIC_NAMES[metric], series, list(series))


def _models_chart(rows: Sequence[Row], metric: str) -> charts.Chart:
    name = _namer(rows, with_model=False)
    by_model: dict[str, dict[str, float]] = {}
    for row in rows:
        by_model.setdefault(row.lm, {})[name(row)] = row.scores[metric].value
    return charts.bars(f"By model: {', '.join(by_model)}", METRIC_NAMES[metric], by_model)


def _cost_chart(named: dict[str, Row], metric: str) -> charts.Chart:
    series = {name: [(row.tokens, row.scores[metric].value)] for name, row in named.items()}
    return charts.points("Accuracy against cost", "tokens per question", METRIC_NAMES[metric], series)
