"""A table of text, and escaping for Markdown and LaTeX. In each, users' text stays text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rexgot.eval.diagnostics import Diagnostics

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


def tag_table(found: Diagnostics) -> list[Table]:
    rows = [
        [
            tag,
            *("none" if score is None else f"{score:.1f}" for score in (each.precision, each.recall)),
            str(each.support),
        ]
        for tag, each in found.by_tag.items()
    ]
    return [Table("By tag.", ["Tag", "Precision", "Recall", "Support"], rows)] if rows else []


def to_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        # A bracket matters only as part of a link.
        return re.sub(r"[\\`*_<>|&~$#]|\](?=[(\[:])", r"\\\g<0>", " ".join(cell.split()))

    lines = [[text(cell) for cell in row] for row in (table.header, ["---"] * len(table.header), *table.rows)]
    return f"{text(table.caption)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split())).replace("--", "-{}-")
