"""A comparison as Markdown, CSV and LaTeX. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rexgot.data.writing import inert
from rexgot.eval.compare import published
from rexgot.eval.compare.grid import Comparison, Row
from rexgot.eval.statistics import HEADLINE
from rexgot.storage import write_atomically

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def program_label(row: Row) -> str:
    select = f" --select {row.select}" if row.select and "--select" not in row.program else ""
    return row.program + select + (" (learned answer count)" if row.count_prior else "")


def results_table(comparison: Comparison) -> Table:
    header = ["Program", "Model", "Shots", "Data", "Questions", "Failed", "F1", "EM", "F1 diff.", "EM diff."]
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
        "1, deterministic" if row.deterministic else str(len(row.runs)),
        f"{row.seconds:.2f}" + (", cached" if row.cached else ""),
        f"{row.tokens:.0f}",
    ]


def published_tables(comparison: Comparison) -> list[Table]:
    return [Table(*published.TABLES[name]) for name in comparison.published]


def to_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        # A bracket matters only as part of a link.
        return re.sub(r"[\\`*_<>|&~$#]|\](?=[(\[:])", r"\\\g<0>", " ".join(cell.split()))

    lines = [[text(cell) for cell in row] for row in (table.header, ["---"] * len(table.header), *table.rows)]
    return f"{text(table.caption)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def to_latex(table: Table) -> str:
    def text(cell: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(cell.split()))

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
    tabular = [rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join(
        [r"\begin{table}", rf"\caption{{{text(table.caption)}}}", *tabular, r"\end{tabular}", "\\end{table}\n"]
    )


def to_csv(comparison: Comparison) -> str:
    """One number to a cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    rows = [_flat(row) for row in comparison.rows]
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, list(rows[0]))
    writer.writeheader()
    writer.writerows({name: _csv_cell(value) for name, value in row.items()} for row in rows)
    return sheet.getvalue()


def _flat(row: Row) -> dict[str, object]:
    flat = row.model_dump(exclude={"runs", "scores", "spread", "difference", "diagnostics"}) | {"seeds": len(row.runs)}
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
    write_atomically(out / "results.md", "\n".join(map(to_markdown, tables)))
    write_atomically(out / "results.tex", "\n".join(map(to_latex, tables)))
    write_atomically(out / "results.csv", to_csv(comparison))
