"""A table of text, and escaping for CSV, Markdown and LaTeX. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rexgot.data.writing import inert
from rexgot.eval.diagnostics import Diagnostics
from rexgot.eval.summary import Summary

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


def cautions(summary: Summary) -> list[str]:
    """What a reader of the scores should know of the whole run."""
    notes = list(summary.warnings)
    if summary.skipped_rows:
        notes.append(f"{summary.skipped_rows} invalid rows were skipped")
    return notes


def tag_table(found: Diagnostics) -> list[Table]:
    """The table of each tag's scores, or no table if the options are not tags."""
    if not found.by_tag:
        return []
    partly_judged = any(scores.judged for scores in found.by_tag.values())
    header = ["Tag", "Precision", "Recall", "Support"]
    if partly_judged:
        header.append("Rows judged")
    header.append("Confused with")
    rows = []
    for tag, scores in found.by_tag.items():
        row = [tag, _score_text(scores.precision), _score_text(scores.recall), str(scores.support)]
        if partly_judged:
            row.append(str(scores.judged or "all"))
        row.append(", ".join(f"{other} ({count})" for other, count in found.confusions.get(tag, {}).items()))
        rows.append(row)
    return [Table("By tag.", header, rows)]


def _score_text(score: float | None) -> str:
    return "none" if score is None else f"{score:.1f}"


def column_tables(found: Diagnostics) -> list[Table]:
    return [
        Table(
            f"By {column}.",
            [column, "Questions", "F1", "EM", "Micro-F1"],
            [
                [value, str(each.questions), *(f"{score:.1f}" for score in (each.f1, each.em, each.micro_f1))]
                for value, each in slices.items()
            ],
        )
        for column, slices in found.by_column.items()
    ]


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    sheet = io.StringIO()
    csv.writer(sheet).writerows(map(inert, row) for row in rows)
    return sheet.getvalue()


def to_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        # A bracket matters only as part of a link.
        return re.sub(r"[\\`*_<>|&~$#]|\](?=[(\[:])", r"\\\g<0>", " ".join(cell.split()))

    lines = [[text(cell) for cell in row] for row in (table.header, ["---"] * len(table.header), *table.rows)]
    return f"{text(table.caption)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split())).replace("--", "-{}-")
