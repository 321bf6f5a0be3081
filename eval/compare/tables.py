"""A comparison as Markdown, CSV and LaTeX. In each, users' text stays text."""

from pathlib import Path

from rexgot.eval.compare import latex, published
from rexgot.eval.compare.disagreements import DISAGREEMENTS, HEADER, write_disagreements
from rexgot.eval.compare.experiment import shots_label
from rexgot.eval.compare.grid import Comparison, Row
from rexgot.eval.run_folder import Run
from rexgot.eval.statistics import HEADLINE
from rexgot.eval.tables import Table, to_csv, to_markdown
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
    header = ["Program", "Model", "Shots", "Data", "Questions", "Failed", "F1", "EM", "F1 diff.", "EM diff.", "Against"]
    caption = (
        f"{comparison.title}. 95% intervals by bootstrap over dialogues; "
        f"paired differences from {comparison.reference}. Time and tokens are per question."
    )
    return Table(caption, [*header, "Seeds", "Seconds", "Tokens"], [_cells(row) for row in comparison.rows])


def _cells(row: Row) -> list[str]:
    return [
        program_label(row),
        row.lm,
        f"{row.own_demos}, as compiled" if row.own_demos else str(row.shots),
        row.data,
        str(row.questions),
        str(row.failed),
        *(_score_cell(row, name) for name in HEADLINE),
        *(row.difference[name].text(signed=True) if row.difference else "" for name in HEADLINE),
        row.reference or "",
        "1, deterministic" if row.deterministic else str(len(row.runs)),
        f"{row.seconds:.2f}" + (", cached" if row.cached else ""),
        f"{row.tokens:.0f}",
    ]


def _score_cell(row: Row, metric: str) -> str:
    if not row.scores:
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
    left_out = {"runs", "reference_run", "scores", "spread", "difference", "diagnostics", "warnings"}
    flat = row.model_dump(exclude=left_out) | {"seeds": len(row.runs)}
    for name in HEADLINE:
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
    labels = [program_label(row) for row in comparison.rows]
    tex = [latex.results(comparison, labels), *map(latex.published, from_paper)]
    regenerate(out / "results.md", "\n".join(markdown))
    regenerate(out / "results.tex", latex.PREAMBLE + "\n".join(tex))
    regenerate(out / "results.csv", _results_csv(comparison))
    pairs = (
        (
            f"{row.program}, {row.lm}, {shots_label(row.shots, row.own_demos)}, {row.data}",
            Run.read(out / row.runs[0]),
            row.reference,
            Run.read(out / row.reference_run),
        )
        for row in comparison.rows
        if row.reference and row.reference_run
    )
    write_disagreements(out / DISAGREEMENTS, pairs)
