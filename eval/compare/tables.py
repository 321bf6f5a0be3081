"""A comparison as Markdown, CSV and LaTeX. In each, users' text stays text."""

import csv
import io
from pathlib import Path

from rexgot.data.writing import inert
from rexgot.eval.compare import latex, published
from rexgot.eval.compare.disagreements import DISAGREEMENTS, write_disagreements
from rexgot.eval.compare.experiment import shots_label
from rexgot.eval.compare.grid import Comparison, Row
from rexgot.eval.run_folder import Run
from rexgot.eval.statistics import HEADLINE
from rexgot.eval.tables import Table, to_markdown
from rexgot.outputs import write_atomically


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
    scores = [
        row.scores[name].text() + (f" ±{row.spread[name]:.1f}" if name in row.spread else "") if row.scores else "none"
        for name in HEADLINE
    ]
    return [
        program_label(row),
        row.lm,
        f"{row.own_demos}, as compiled" if row.own_demos else str(row.shots),
        row.data,
        str(row.questions),
        str(row.failed),
        *scores,
        *(row.difference[name].text(signed=True) if row.difference else "" for name in HEADLINE),
        row.reference or "",
        "1, deterministic" if row.deterministic else str(len(row.runs)),
        f"{row.seconds:.2f}" + (", cached" if row.cached else ""),
        f"{row.tokens:.0f}",
    ]


def published_tables(comparison: Comparison) -> list[Table]:
    return [Table(*published.TABLES[name]) for name in comparison.published]


def to_csv(comparison: Comparison) -> str:
    """One number to a cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    rows = [_flat(row) for row in comparison.rows]
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, list(rows[0]))
    writer.writeheader()
    writer.writerows({name: _csv_cell(value) for name, value in row.items()} for row in rows)
    return sheet.getvalue()


def _flat(row: Row) -> dict[str, object]:
    flat = row.model_dump(exclude={"runs", "reference_run", "scores", "spread", "difference", "diagnostics"}) | {
        "seeds": len(row.runs)
    }
    for name in HEADLINE:
        for prefix, estimates in ((name, row.scores), (f"{name}_difference", row.difference)):
            for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high")):
                flat[prefix + suffix] = getattr(estimates.get(name), part, None)
        flat[f"{name}_spread"] = row.spread.get(name)
    return flat


def _csv_cell(value: object) -> object:
    return round(value, 6) if isinstance(value, float) else inert(value)


def write_tables(comparison: Comparison, out: Path) -> None:
    tables = [results_table(comparison), *published_tables(comparison)]
    papers = [latex.results(comparison, [*map(program_label, comparison.rows)]), *map(latex.published, tables[1:])]
    write_atomically(out / "results.md", "\n".join(map(to_markdown, tables)))
    write_atomically(out / "results.tex", latex.PREAMBLE + "\n".join(papers))
    write_atomically(out / "results.csv", to_csv(comparison))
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
