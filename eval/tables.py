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
    return [*summary.warnings, *[f"{summary.skipped_rows} invalid rows were skipped"] * bool(summary.skipped_rows)]


def tag_table(found: Diagnostics) -> list[Table]:
    partly_judged = any(each.judged for each in found.by_tag.values())
    rows = [
        [
            tag,
            *("none" if score is None else f"{score:.1f}" for score in (each.precision, each.recall)),
            str(each.support),
            *[str(each.judged or "all")] * partly_judged,
            ", ".join(f"{other} ({count})" for other, count in found.confusions.get(tag, {}).items()),
        ]
        for tag, each in found.by_tag.items()
    ]
    header = ["Tag", "Precision", "Recall", "Support", *["Rows judged"] * partly_judged, "Confused with"]
    return [Table("By tag.", header, rows)] if rows else []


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
