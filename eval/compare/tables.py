"""A comparison as Markdown, CSV and LaTeX. In each, users' text stays text."""

from collections.abc import Sequence
from pathlib import Path

from rexgot.eval.compare import latex, published
from rexgot.eval.compare.disagreements import DISAGREEMENTS, HEADER, write_disagreements
from rexgot.eval.compare.experiment import shots_label
from rexgot.eval.compare.grid import Comparison, Row
from rexgot.eval.headline import METRIC_NAMES, Difference, headline, metrics_in_order
from rexgot.eval.run_folder import Run
from rexgot.eval.tables import Table, markdown_text, to_csv, to_markdown
from rexgot.outputs import check_regenerable, regenerate

_MARKS = {
    "results.md": "95% intervals by bootstrap over dialogues; paired differences from",
    "results.tex": latex.PREAMBLE,
    "results.csv": "program,lm,shots,",
    DISAGREEMENTS: HEADER,
}


def program_label(row: Row) -> str:
    select = f" --select {row.select}" if row.select and "--select" not in row.program else ""
    return row.program + select + (" (learned answer count)" if row.count_prior else "")


def results_table(comparison: Comparison) -> Table:
    metrics = _metrics_shown(comparison.rows)
    names = [METRIC_NAMES[metric] for metric in metrics]
    header = ["Program", "Model", "Shots", "Data", "Questions", "Failed", *names, *(f"{name} diff." for name in names)]
    caption = (
        f"{comparison.title}. 95% intervals by bootstrap over dialogues; "
        f"paired differences from {comparison.reference}. Time and tokens are per question."
    )
    rows = [_cells(row, metrics) for row in comparison.rows]
    return Table(caption, [*header, "Against", "Seeds", "Seconds", "Tokens"], rows)


def findings(comparison: Comparison) -> list[str]:
    """For each row that has a reference, a sentence on whether their difference is beyond noise."""
    several_data_sets = len({row.data for row in comparison.rows}) > 1
    sentences = []
    for row in comparison.rows:
        if not row.reference:
            continue
        difference = Difference(row.difference, row.differing)
        sentence = difference.sentence(_title(row), row.reference, row.diagnostics.on_tags)
        if several_data_sets:
            sentence = f"On {row.data}, {sentence}"
        if len(row.runs) > 1:
            sentence += " This pairs the first seeds."
        sentences.append(sentence)
    return sentences


def _title(row: Row) -> str:
    return f"{row.program}, {row.lm}, {shots_label(row.shots, row.own_demos, row.learned)}"


def _metrics_shown(rows: Sequence[Row]) -> list[str]:
    """The headline of every row's kind of data."""
    kinds = {row.diagnostics.on_tags for row in rows if row.scores}
    return metrics_in_order(on_tags=True) if len(kinds) > 1 else headline(True in kinds)


def _cells(row: Row, metrics: Sequence[str]) -> list[str]:
    return [
        program_label(row),
        row.lm,
        _shots_cell(row),
        row.data,
        str(row.questions),
        str(row.failed),
        *(_score_cell(row, name) for name in metrics),
        *(row.difference[name].text(signed=True) if name in row.difference else "" for name in metrics),
        row.reference or "",
        "1, deterministic" if row.deterministic else str(len(row.runs)),
        "cached" if row.cached else f"{row.seconds:.2f}",
        f"{row.tokens:.0f}",
    ]


def _shots_cell(row: Row) -> str:
    if row.own_demos:
        return f"{row.own_demos}, as compiled"
    return f"{row.shots} ({row.learned})" if row.learned else str(row.shots)


def _score_cell(row: Row, metric: str) -> str:
    if metric not in row.scores:
        return "none"
    text = row.scores[metric].text()
    if metric in row.spread:
        text += f" ±{row.spread[metric]:.1f}"
    return text


def published_tables(comparison: Comparison) -> list[Table]:
    return [Table(*published.TABLES[name]) for name in comparison.published]


def warnings_table(comparison: Comparison) -> list[Table]:
    rows = [[program_label(row), row.lm, row.data, each] for row in comparison.rows for each in row.warnings]
    return [Table("Warnings.", ["Program", "Model", "Data", "Warning"], rows)] if rows else []


def _results_csv(comparison: Comparison) -> str:
    """The results as CSV, with one number to a cell."""
    rows = [_flat(row) for row in comparison.rows]
    cells = ([round(value, 6) if isinstance(value, float) else value for value in row.values()] for row in rows)
    header = list(rows[0])
    return to_csv([header, *cells])


def _flat(row: Row) -> dict[str, object]:
    left_out = {"runs", "reference_run", "scores", "spread", "difference", "differing", "diagnostics", "warnings"}
    flat = row.model_dump(exclude=left_out) | {"seeds": len(row.runs)}
    if row.cached:
        flat["seconds"] = None
    for name in METRIC_NAMES:
        for prefix, estimates in ((name, row.scores), (f"{name}_difference", row.difference)):
            for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high")):
                flat[prefix + suffix] = getattr(estimates.get(name), part, None)
        flat[f"{name}_spread"] = row.spread.get(name)
    return flat | {"warnings": "\n".join(row.warnings)}


def check_tables(out: Path) -> None:
    """Refuse a folder in which a table would replace a user's file, or one that they have edited."""
    for name, mark in _MARKS.items():
        check_regenerable(out / name, mark)


def write_tables(comparison: Comparison, out: Path) -> None:
    from_paper = published_tables(comparison)
    tables = [results_table(comparison), *from_paper, *warnings_table(comparison)]
    markdown = [to_markdown(table) for table in tables]
    if sentences := findings(comparison):
        markdown.insert(1, "".join(f"- {markdown_text(sentence)}\n" for sentence in sentences))
    labels = [program_label(row) for row in comparison.rows]
    tex = [latex.results(comparison, labels), *map(latex.published, from_paper)]
    regenerate(out / "results.md", "\n".join(markdown))
    regenerate(out / "results.tex", latex.PREAMBLE + "\n".join(tex))
    regenerate(out / "results.csv", _results_csv(comparison))
    pairs = (
        (
            f"{_title(row)}, {row.data}",
            Run.read(out / row.runs[0]),
            row.reference,
            Run.read(out / row.reference_run),
        )
        for row in comparison.rows
        if row.reference and row.reference_run
    )
    write_disagreements(out / DISAGREEMENTS, pairs)
